//===- LowerScatter.cpp - Stores that may meet, in parallel ---------------===//
//
// A scatter's loops are of three kinds. Along the *batch*, which leads, and the *window*, where the
// position has a constant stride, stores never meet. Along the *updates* they may.
//
// The updates are sorted by their positions, and ties stay in order. One thread then takes all that
// go to one place, so they are combined in the order of the loop, as on a CPU. Sorting is not
// needed for integers, whose atomics give the same result in any order, nor for a few updates.
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace vmesh::cuda {
namespace {

class SortedScatter {
public:
  SortedScatter(Device &device, kernel::StoreOp store, Nest batch, Nest updates, Nest window)
      : device(device), store(store), table(getOuterValue(store.getBuffer())),
        batch(std::move(batch)), updates(std::move(updates)), window(std::move(window)),
        lines(countIterations(this->batch)), length(countIterations(this->updates)) {}

  void emit() {
    Value keys = computeKeys();
    Type type = getElementType(keys);
    sortedKeys = device.allocate(type, lines * length);
    order = device.allocate(device.host.getI64Type(), lines * length);
    emitSort(device,
             {keys, nullptr, sortedKeys, order, type, {0, lines, length, 1}, length, false});
    applyRuns();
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

  void applyRuns() {
    auto op = cast<kernel::LoopsOp>(store->getParentOp());
    NestAnalysis analysis(op);
    Nest columns = analysis.collapse(window);
    int64_t lanes = 1;
    if (!columns.empty() && analysis.getStride(store.getPosition(), columns.back().index) == 1)
      lanes = std::gcd(analysis.getVectorLength(op, columns.back().index), columns.back().size);
    int64_t chunks = countIterations(columns) / lanes, threads = lines * length * chunks;
    DeviceKernel k(device, "scatter", threads, 0, std::max(threads * lanes, getLength(table)));
    BodyEmitter body(k, analysis);
    k.inFirstThreads(threads, [&] {
      Index slot = k.getGlobalThread() / chunks, line = slot / length, end = (line + 1) * length;
      Scope scope = body.enterChunk(body.enter(Scope(), batch, line), columns,
                                    k.getGlobalThread() % chunks, lanes);
      auto enterUpdate = [&](Index at) {
        return body.enter(scope, updates, k.toIndex(k.read(order, at)));
      };
      Index key = k.toIndex(k.read(sortedKeys, slot));
      Value no = scalar::integer(k, k.getI1Type(), 0);
      auto sharesKey = [&](Index other, Value exists) {
        return k.choose(
            exists, [&] { return Lanes{k.toIndex(k.read(sortedKeys, other)).equals(key)}; }, no)[0];
      };

      // Of those that overwrite, only the last counts. Those that combine start from the first.
      Value isFollower = store.getCombiner() ? sharesKey(slot - 1, slot % length >= 1)
                                             : sharesKey(slot + 1, slot + 1 < end);
      k.when(k.select(isFollower, no, key < getLength(table)), [&] {
        Scope first = enterUpdate(slot);
        Value position = body.get(store.getPosition(), first)[0];
        if (!store.getCombiner())
          return k.write(table, position, body.get(store.getValue(), first));
        Lanes totals = combineRun(
            k, slot, k.read(table, position, lanes),
            [&](Index at) { return sharesKey(at, at < end); },
            [&](Index at) {
              Scope update = enterUpdate(at);
              return body.get(store.getValue(), update);
            });
        k.write(table, position, totals);
      });
    });
    k.finish();
  }

  /// Combines the updates from `first` on into `totals`, for as long as they are in the run.
  Lanes combineRun(DeviceKernel &k, Index first, Lanes totals, function_ref<Value(Index)> isInRun,
                   function_ref<Lanes(Index)> getUpdate) {
    Type element = getElementType(table), moved = CodeBuilder::getMovedType(element);
    SmallVector<Value> state = {first};
    for (Value total : totals)
      state.push_back(k.reinterpret(total, moved));
    auto types = llvm::to_vector(ValueRange(state).getTypes());
    SmallVector<Location> locations(types.size(), k.getLoc());
    auto loop = scf::WhileOp::create(k, types, state);

    Block *before = k.createBlock(&loop.getBefore(), {}, types, locations);
    Index at(k, before->getArgument(0));
    state = {at + 1};
    for (auto [total, update] : llvm::zip_equal(before->getArguments().drop_front(), getUpdate(at)))
      state.push_back(
          k.reinterpret(k.combineStored(store, k.reinterpret(total, element), update), moved));
    scf::ConditionOp::create(k, isInRun(at + 1), state);
    Block *after = k.createBlock(&loop.getAfter(), {}, types, locations);
    scf::YieldOp::create(k, after->getArguments());

    k.setInsertionPointAfter(loop);
    for (auto [total, result] : llvm::zip_equal(totals, loop.getResults().drop_front()))
      total = k.reinterpret(result, element);
    return totals;
  }

  Device &device;
  kernel::StoreOp store;
  Value table;
  Nest batch, updates, window;
  int64_t lines, length;
  /// For each line of the batch: the keys in order, and the update that each came from.
  Value sortedKeys, order;
};

} // namespace

void lowerScatter(Device &device, kernel::LoopsOp op) {
  constexpr int64_t kFewUpdates = 16;
  Nest loops = getLoops(op), batch(ArrayRef(loops).take_front(op.getParallel()));
  ArrayRef<Loop> others = ArrayRef(loops).drop_front(batch.size());
  SmallVector<Operation *> effects = getEffects(op);
  auto store = effects.size() == 1 ? dyn_cast<kernel::StoreOp>(effects[0]) : nullptr;
  if (!store)
    return emitByElement(device, op, batch, others, /*isAtomic=*/false);

  NestAnalysis analysis(op);
  Nest updates, window;
  for (const Loop &loop : others) {
    bool isWindow = analysis.getStride(store.getPosition(), loop.index).value_or(0) != 0 &&
                    !(store.getCondition() && analysis.dependsOn(store.getCondition(), loop.index));
    (isWindow ? window : updates).push_back(loop);
  }
  if (countIterations(updates) <= kFewUpdates) {
    llvm::append_range(batch, window);
    emitByElement(device, op, batch, updates, /*isAtomic=*/false);
  } else if (getAtomicForm(store) &&
             (device.atomicScatter || store.getValue().getType().isInteger())) {
    emitByElement(device, op, loops, {}, /*isAtomic=*/true);
  } else {
    SortedScatter(device, store, batch, updates, window).emit();
  }
}

} // namespace vmesh::cuda
