//===- LowerScatter.cpp - Stores that may meet, in parallel ---------------===//
//
// A scatter's loops are of three kinds. Along the *batch*, which leads, and the *window*, where the
// position has a constant stride, stores never meet. Along the *updates* they may.
//
// The updates are sorted by their positions, and ties stay in order. One thread then takes all that
// go to one place, so they are combined in the order of the loop, as on a CPU. Sorting is not
// needed for integers, whose atomics give the same result in any order, nor for a few updates.
//
// The kernel before a scatter often fills its table, with zeros or a copy. If the windows are whole
// rows and many rows get an update, one kernel does both, and so writes each row once.
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace vmesh::cuda {
namespace {

/// A kernel whose one effect is a store.
struct Scatter {
  enum class Method : uint8_t { InOrder, Atomic, Sorted };

  static std::optional<Scatter> match(kernel::LoopsOp op, const NestAnalysis &analysis) {
    SmallVector<Operation *> effects = getEffects(op);
    auto store = effects.size() == 1 ? dyn_cast<kernel::StoreOp>(effects[0]) : nullptr;
    if (!store)
      return std::nullopt;
    Nest loops = getLoops(op);
    Scatter scatter{store, getOuterValue(store.getBuffer()),
                    Nest(ArrayRef(loops).take_front(op.getParallel()))};
    for (const Loop &loop : llvm::drop_begin(loops, op.getParallel())) {
      bool isWindow =
          analysis.getStride(store.getPosition(), loop.index).value_or(0) != 0 &&
          !(store.getCondition() && analysis.dependsOn(store.getCondition(), loop.index));
      (isWindow ? scatter.window : scatter.updates).push_back(loop);
    }
    return scatter;
  }

  Method chooseMethod(const Device &device) {
    constexpr int64_t kFewUpdates = 16;
    if (countIterations(updates) <= kFewUpdates)
      return Method::InOrder;
    bool isInAnyOrder = (device.atomicScatter && isAlone(store->getParentOp())) ||
                        store.getValue().getType().isInteger();
    return isInAnyOrder && getAtomicForm(store) ? Method::Atomic : Method::Sorted;
  }

  kernel::StoreOp store;
  Value table;
  Nest batch, updates, window;
};

class SortedScatter : Scatter {
public:
  SortedScatter(Device &device, const Scatter &scatter, const NestAnalysis &analysis)
      : Scatter(scatter), device(device), analysis(analysis), columns(analysis.collapse(window)),
        lines(countIterations(batch)), length(countIterations(updates)) {
    Value keys = computeKeys();
    Type type = getElementType(keys);
    sortedKeys = device.allocate(type, lines * length);
    order = device.allocate(device.host.getI64Type(), lines * length);
    emitSort(device,
             {keys, nullptr, sortedKeys, order, type, {0, lines, length, 1}, length, false});
  }

  /// A thread for each update, and each vector of its window.
  void applyInPlace() {
    int64_t lanes = 1;
    if (!columns.empty() && analysis.getStride(store.getPosition(), columns.back().index) == 1)
      lanes = std::gcd(getVectorLength(analysis, store->getParentOp(), columns.back().index),
                       columns.back().size);
    int64_t chunks = countIterations(columns) / lanes, threads = lines * length * chunks;
    DeviceKernel k(device, "scatter", threads, 0, std::max(threads * lanes, getLength(table)));
    BodyEmitter body(k, analysis);
    k.inFirstThreads(threads, [&] {
      Index slot = k.getGlobalThread() / chunks;
      Scope scope = enter(body, slot, k.getGlobalThread() % chunks, lanes);
      k.when(leadsRun(k, slot), [&] {
        Scope first = enterUpdate(k, body, scope, slot);
        Value position = body.get(store.getPosition(), first)[0];
        Lanes old = store.getCombiner() ? k.read(table, position, lanes) : Lanes();
        k.write(table, position, applyRun(k, body, scope, slot, old));
      });
    });
    k.finish();
  }

  /// A thread for each vector of the table, whose value before the updates is that of `fill`.
  void applyOver(Scatter fill, const NestAnalysis &ofFill) {
    int64_t width = columns[0].size;
    Value leaders = findLeaders(width);
    Nest nest = ofFill.collapse(fill.batch);
    int64_t lanes = std::gcd(getVectorLength(ofFill, fill.store->getParentOp(), nest.back().index),
                             std::gcd(nest.back().size, width));
    int64_t chunks = width / lanes, threads = getLength(table) / lanes;
    // A block holds its place until its longest run is done.
    constexpr int64_t kSmallBlock = 128;
    DeviceKernel k(device, "fill_scatter", threads, kSmallBlock,
                   std::max(lines * length * width, getLength(table)));
    BodyEmitter fillBody(k, ofFill), body(k, analysis);
    k.inFirstThreads(threads, [&] {
      Index thread = k.getGlobalThread(), leader = k.toIndex(k.read(leaders, thread / chunks));
      Scope element = fillBody.enterChunk(Scope(), nest, thread, lanes);
      Lanes old = fillBody.get(fill.store.getValue(), element);
      auto update = [&] {
        Scope scope = enter(body, leader - 1, thread % chunks, lanes);
        return toMoved(k, applyRun(k, body, scope, leader - 1, old));
      };
      k.write(table, thread * lanes, fromMoved(k, k.choose(leader >= 1, update, toMoved(k, old))));
    });
    k.finish();
  }

private:
  /// An update's key is where its window starts, or the table's length if it is not stored.
  Value computeKeys() {
    Nest loops = batch;
    llvm::append_range(loops, updates);
    KernelCopy copy(device, loops);
    Builder &b = copy.getBuilder();
    for (const Loop &loop : window)
      copy.fixAtZero(loop.index);
    Value key = copy.copy(store.getPosition());
    if (store.getCondition()) {
      Value isStored = copy.copy(store.getCondition());
      key = arith::SelectOp::create(b, isStored, key, scalar::index(b, getLength(table)));
    }
    if (getLength(table) <= INT32_MAX)
      key = arith::TruncIOp::create(b, b.getI32Type(), key);
    auto [kernel, keys] = copy.finish(key);
    lowerLoops(device, kernel);
    return keys;
  }

  /// For each row of the table, one more than the slot that leads its run, or zero if it has none.
  Value findLeaders(int64_t width) {
    KernelCopy zeros(device, Loop{nullptr, getLength(table) / width, {}});
    Type i32 = device.host.getI32Type();
    auto [kernel, leaders] = zeros.finish(scalar::integer(zeros.getBuilder(), i32, 0));
    lowerLoops(device, kernel);
    DeviceKernel k(device, "leaders", lines * length, 0, getLength(table));
    k.inFirstThreads(lines * length, [&] {
      Index slot = k.getGlobalThread();
      k.when(leadsRun(k, slot), [&] {
        k.write(leaders, getKey(k, slot) / width, k.make<arith::TruncIOp>(i32, k.toI64(slot + 1)));
      });
    });
    k.finish();
    return leaders;
  }

  Index getKey(DeviceKernel &k, Index slot) { return k.toIndex(k.read(sortedKeys, slot)); }

  Value hasKey(DeviceKernel &k, Index slot, Value exists, Index key) {
    Value no = scalar::integer(k, k.getI1Type(), 0);
    return k.choose(exists, [&] { return Lanes{getKey(k, slot).equals(key)}; }, no)[0];
  }

  /// Of those that overwrite, only the last counts. Those that combine start from the first.
  Value leadsRun(DeviceKernel &k, Index slot) {
    Index key = getKey(k, slot), along = slot % length;
    Value follows = store.getCombiner() ? hasKey(k, slot - 1, along >= 1, key)
                                        : hasKey(k, slot + 1, along < length - 1, key);
    return k.select(follows, scalar::integer(k, k.getI1Type(), 0), key < getLength(table));
  }

  Scope enter(BodyEmitter &body, Index slot, Index chunk, int64_t lanes) {
    return body.enterChunk(body.enter(Scope(), batch, slot / length), columns, chunk, lanes);
  }

  Scope enterUpdate(DeviceKernel &k, BodyEmitter &body, const Scope &scope, Index slot) {
    return body.enter(scope, updates, k.toIndex(k.read(order, slot)));
  }

  /// The table's elements as the results of a branch or a loop, and back.
  Lanes toMoved(DeviceKernel &k, ArrayRef<Value> values) {
    Type moved = CodeBuilder::getMovedType(getElementType(table));
    return llvm::map_to_vector<4>(values, [&](Value x) { return k.reinterpret(x, moved); });
  }
  Lanes fromMoved(DeviceKernel &k, ValueRange values) {
    Type element = getElementType(table);
    return llvm::map_to_vector<4>(values, [&](Value x) { return k.reinterpret(x, element); });
  }

  /// What the run that `leader` leads makes of `old`.
  Lanes applyRun(DeviceKernel &k, BodyEmitter &body, const Scope &scope, Index leader,
                 ArrayRef<Value> old) {
    auto getUpdate = [&](Index slot) {
      Scope update = enterUpdate(k, body, scope, slot);
      return body.get(store.getValue(), update);
    };
    if (!store.getCombiner())
      return getUpdate(leader);
    Index key = getKey(k, leader), end = (leader / length + 1) * length;
    SmallVector<Value> state = {leader};
    llvm::append_range(state, toMoved(k, old));
    auto types = llvm::to_vector(ValueRange(state).getTypes());
    SmallVector<Location> locations(types.size(), k.getLoc());
    auto loop = scf::WhileOp::create(k, types, state);

    Block *before = k.createBlock(&loop.getBefore(), {}, types, locations);
    Index slot(k, before->getArgument(0));
    // Asked first, so that the answer comes while the update is on its way.
    Value goesOn = hasKey(k, slot + 1, slot + 1 < end, key);
    Lanes totals = fromMoved(k, before->getArguments().drop_front());
    for (auto [total, update] : llvm::zip_equal(totals, getUpdate(slot)))
      total = k.combineStored(store, total, update);
    state = {slot + 1};
    llvm::append_range(state, toMoved(k, totals));
    scf::ConditionOp::create(k, goesOn, state);
    Block *after = k.createBlock(&loop.getAfter(), {}, types, locations);
    scf::YieldOp::create(k, after->getArguments());

    k.setInsertionPointAfter(loop);
    return fromMoved(k, loop.getResults().drop_front());
  }

  Device &device;
  const NestAnalysis &analysis;
  Nest columns;
  int64_t lines, length;
  /// For each line of the batch: the keys in order, and the update that each came from. A *slot* is
  /// a position in these, and a *run* the slots of one key.
  Value sortedKeys, order;
};

} // namespace

void lowerScatter(Device &device, kernel::LoopsOp op) {
  NestAnalysis analysis(op);
  Nest loops = getLoops(op);
  std::optional<Scatter> scatter = Scatter::match(op, analysis);
  if (!scatter)
    return emitByElement(device, op, ArrayRef(loops).take_front(op.getParallel()),
                         ArrayRef(loops).drop_front(op.getParallel()), /*isAtomic=*/false);
  switch (scatter->chooseMethod(device)) {
  case Scatter::Method::InOrder:
    llvm::append_range(scatter->batch, scatter->window);
    return emitByElement(device, op, scatter->batch, scatter->updates, /*isAtomic=*/false);
  case Scatter::Method::Atomic:
    return emitByElement(device, op, loops, {}, /*isAtomic=*/true);
  case Scatter::Method::Sorted:
    return SortedScatter(device, *scatter, analysis).applyInPlace();
  }
}

/// Whether `nest` walks `position` in order.
static bool isRowMajor(Value position, ArrayRef<Loop> nest, const NestAnalysis &analysis) {
  return llvm::all_of(llvm::seq(nest.size()), [&](size_t loop) {
    return nest[loop].size == 1 || analysis.getStride(position, nest[loop].index) ==
                                       countIterations(nest.drop_front(loop + 1));
  });
}

/// Whether every window is sure to start at a multiple of `width`.
static bool startsAtRows(Scatter scatter, int64_t width) {
  // The greatest divisor of `width` that is known to divide each value.
  DenseMap<Value, int64_t> factors;
  for (const Loop &loop : scatter.window)
    factors[loop.index] = width;
  for (Operation *op : getSlice(scatter.store.getPosition(), [](Value) { return false; })) {
    auto ofOperand = [&](unsigned n) { return factors.lookup_or(op->getOperand(n), 1); };
    int64_t factor = 1;
    if (std::optional<int64_t> constant = getConstantIntValue(op->getResult(0)))
      factor = std::gcd(*constant % width, width);
    else if (isa<arith::AddIOp>(op))
      factor = std::gcd(ofOperand(0), ofOperand(1));
    else if (isa<arith::MulIOp>(op))
      factor = ofOperand(0) * std::gcd(ofOperand(1), width / ofOperand(0));
    factors[op->getResult(0)] = factor;
  }
  return factors.lookup(scatter.store.getPosition()) == width;
}

/// Whether it has no reduction, does not read `table`, and has no view, which may be any memory.
static bool isPlainMap(kernel::LoopsOp op, Value table) {
  auto readsTable = [&](kernel::LoadOp load) { return getOuterValue(load.getBuffer()) == table; };
  return op.getBody()->getOps<kernel::ReduceOp>().empty() &&
         llvm::none_of(op.getBody()->getOps<kernel::LoadOp>(), readsTable) &&
         llvm::none_of(op.getInputs(), [](Value v) { return v.getDefiningOp<memref::ViewOp>(); });
}

bool lowerFillAndScatter(Device &device, kernel::LoopsOp first, kernel::LoopsOp second) {
  // Otherwise finding each row's updates costs more than writing some rows twice.
  constexpr int64_t kLeastWidth = 32, kLeastTable = 1 << 16, kMostRowsPerUpdate = 8;
  if (first->getNextNode() != second)
    return false;
  NestAnalysis ofFill(first), analysis(second);
  std::optional<Scatter> fill = Scatter::match(first, ofFill);
  std::optional<Scatter> scatter = Scatter::match(second, analysis);
  if (!fill || !scatter || fill->table != scatter->table ||
      scatter->chooseMethod(device) != Scatter::Method::Sorted)
    return false;
  int64_t size = getLength(fill->table), width = countIterations(scatter->window);
  int64_t slots = countElements(second.getSizes()) / width;
  bool isWorthIt = width >= kLeastWidth && size >= kLeastTable && slots < INT32_MAX &&
                   size / width <= kMostRowsPerUpdate * slots;
  bool fillsAll = !fill->store.getCombiner() && !fill->store.getCondition() &&
                  countIterations(fill->batch) == size && countElements(first.getSizes()) == size &&
                  isRowMajor(fill->store.getPosition(), fill->batch, ofFill);
  bool takesRows = size % width == 0 && analysis.collapse(scatter->window).size() == 1 &&
                   isRowMajor(scatter->store.getPosition(), scatter->window, analysis) &&
                   startsAtRows(*scatter, width);
  if (!isWorthIt || !fillsAll || !takesRows || !isPlainMap(first, fill->table) ||
      !isPlainMap(second, fill->table))
    return false;
  device.host.setLoc(second.getLoc());
  device.host.setInsertionPoint(second);
  SortedScatter(device, *scatter, analysis).applyOver(*fill, ofFill);
  first.erase();
  second.erase();
  return true;
}

} // namespace vmesh::cuda
