//===- EmitLoops.cpp - A kernel.loops as vector code ----------------------===//
//
// 1. Collapse the loops that the code cannot tell apart.
// 2. Emit each op in the outermost loop that has everything it depends on.
// 3. Run one loop a vector at a time: the innermost, or a reduction's own if that reads memory in
//    order and the other would not. A value that is the same in all lanes, or grows by a constant
//    from lane to lane, stays a scalar. So a load is a broadcast, a plain vector load or a gather.
//
// Two kinds of loop run within each vector: an innermost one of a few turns, whose results are
// interleaved, and one along which a transposed input lies, a block of rows at a time.
//
// Vectors are several registers wide, which unrolls the loop. Sizes are static, so the last few
// iterations are one narrower vector, and nothing needs a mask.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "vmesh/Codegen/LoopNest.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace vmesh::cpu {

static double countWork(Block &block, ArrayRef<int64_t> sizes) {
  double perIteration = 0;
  for (Operation &op : block) {
    auto reduce = dyn_cast<kernel::ReductionOpInterface>(op);
    perIteration += reduce ? countWork(reduce.getTerms(), reduce.getSizes())
                           : op.getName().getDialectNamespace() == "math" ||
                                 isa<kernel::LoadOp, kernel::StoreOp, kernel::RandomBitsOp>(op);
  }
  return std::max(perIteration, 1.0) * static_cast<double>(countElements(sizes));
}

namespace {

constexpr int64_t kLineBytes = 64;
/// Up to this, plain loads and shuffles beat a gather.
constexpr int64_t kLongestStride = 8;
/// Beside so much work, a question to the runtime costs nothing.
constexpr double kWorkWorthAsking = 1 << 18;

/// What has been emitted on the way to some point of the nest.
struct Scope {
  /// For a value that grows by a constant from lane to lane: the first lane.
  DenseMap<Value, Value> values;
  Value vectorLoop;
  int64_t lanes = 1;
  /// The innermost loop that runs an iteration at a time.
  std::pair<Value, int64_t> scalarLoop = {};
  /// Unless this i1 is null or true, a reduction may have been cut short.
  Value isWhole;

  Scope with(const Loop &loop, Value value) const {
    Scope inner = *this;
    inner.values[loop.index] = value;
    inner.scalarLoop = {loop.index, loop.size};
    return inner;
  }
  Scope withVector(Value index, Value first, int64_t width) const {
    Scope inner = *this;
    inner.values[index] = first;
    inner.vectorLoop = index;
    inner.lanes = width;
    return inner;
  }
};

class LoopEmitter {
public:
  LoopEmitter(CodeBuilder &b, kernel::LoopsOp kernel, const KernelFrame &frame, VectorUnit unit)
      : b(b), kernel(kernel), body(*kernel.getBody()), frame(frame), unit(unit), dependence(kernel),
        writesDonor(kernel::writesDonor(kernel)) {}

  int64_t emit() {
    Scope scope;
    for (auto [argument, operand] :
         llvm::zip_equal(body.getArguments().take_back(frame.operands.size()), frame.operands))
      scope.values[argument] = operand;
    Nest all = getLoops(kernel);
    Nest loops = collapse(ArrayRef(all).take_front(kernel.getParallel()), scope);
    size_t parallel = loops.size();
    llvm::append_range(loops, collapse(ArrayRef(all).drop_front(kernel.getParallel()), scope));
    if (loops.size() == parallel && mayInterleave(loops)) {
      interleaved = loops.pop_back_val();
      --parallel;
      width = unit.bits / 32;
    } else if (!loops.empty() && shouldVectorise(loops.back().index)) {
      width = chooseWidth(body);
      if (loops.size() == parallel)
        chooseTransposed(loops);
    }

    emitReady(body, scope);
    if (parallel == 0) {
      emitNest(loops, scope);
      return 1;
    }
    if (loops.size() == 1 && width > 1) {
      emitVectorLoop(loops[0], scope, frame.begin, frame.end);
      return llvm::divideCeilSigned(loops[0].size, width);
    }

    ArrayRef<Loop> outer = chooseTaskLoops(loops, parallel, scope);
    SmallVector<int64_t> outerSizes = getSizes(outer);
    b.loop(frame.begin, frame.end, 1, [&](Value task) {
      for (auto [loop, i] : llvm::zip_equal(outer, scalar::delinearize(b, task, outerSizes)))
        scope = scope.with(loop, i);
      emitNest(ArrayRef(loops).drop_front(outer.size()), scope);
    });
    return countElements(outerSizes);
  }

  bool hasStreamed() const {
    return llvm::any_of(body.getOps<kernel::StoreOp>(),
                        [&](kernel::StoreOp store) { return isStreamed(store); });
  }

private:
  //===--------------------------------------------------------------------===//
  // Decisions
  //===--------------------------------------------------------------------===//

  /// A loop that is merged into another has its index fixed at zero.
  Nest collapse(ArrayRef<Loop> loops, Scope &scope) {
    Nest merged = dependence.collapse(loops);
    for (const Loop &loop : merged)
      for (Value index : loop.absorbed)
        scope.values[index] = b.index(0);
    return merged;
  }

  /// Whether the innermost loop is so short that the one around it is a better vector.
  bool mayInterleave(ArrayRef<Loop> loops) const {
    constexpr int64_t kLongest = 4, kFewestLanes = 8;
    if (loops.size() < 2 || loops.back().size > kLongest || loops.end()[-2].size < kFewestLanes)
      return false;
    return llvm::all_of(body.getOps<kernel::StoreOp>(),
                        [&](kernel::StoreOp store) {
                          return !store.getCombiner() && !store.getCondition() &&
                                 dependence.getStride(store.getPosition(), loops.back().index) == 1;
                        }) &&
           body.getOps<kernel::RandomBitsOp>().empty() &&
           shouldVectorise(loops.end()[-2].index, loops.back().size);
  }

  /// If some loads would gather, and another loop reads them in order, that loop goes in blocks. A
  /// loop over those, which has no index of its own, takes its place next to the innermost.
  void chooseTransposed(Nest &loops) {
    constexpr int64_t kFewestRows = 4;
    constexpr size_t kMostStaged = 16;
    if (!body.getOps<kernel::ReductionOpInterface>().empty() || loops.back().size < kFewestRows)
      return;
    for (const Loop &loop : llvm::reverse(ArrayRef(loops).drop_back())) {
      for (auto load : body.getOps<kernel::LoadOp>())
        if (loop.size >= kFewestRows && staged.size() < kMostStaged &&
            dependence.getStride(load.getPosition(), loop.index) == 1 &&
            std::abs(dependence.getStride(load.getPosition(), loops.back().index).value_or(0)) >
                kLongestStride)
          staged.push_back(load);
      if (staged.empty())
        continue;
      transposed = loop;
      loops.erase(&loop);
      loops.insert(&loops.back(),
                   {nullptr, llvm::divideCeilSigned(transposed->size, getSquare()), {}});
      return;
    }
  }

  /// The side of a square that is transposed in registers.
  int64_t getSquare() const {
    unsigned widest = 32;
    for (kernel::LoadOp load : staged)
      widest = std::max(widest, load.getType().getIntOrFloatBitWidth());
    return unit.bits / widest;
  }

  bool shouldVectorise(Value loop, int64_t storeStride = 1) const {
    constexpr int64_t kShortReduction = 4;
    for (auto store : body.getOps<kernel::StoreOp>())
      if (dependence.getStride(store.getPosition(), loop) != storeStride ||
          (store.getCondition() && dependence.dependsOn(store.getCondition(), loop)))
        return false;
    return llvm::none_of(
        body.getOps<kernel::ReductionOpInterface>(), [&](kernel::ReductionOpInterface reduce) {
          return countTerms(reduce) > kShortReduction &&
                 dependence.countScatteredLoads(reduce, reduce.getTerms().getArguments().back()) <
                     dependence.countScatteredLoads(reduce, loop);
        });
  }

  /// Short code is unrolled further, to hide the latency of its loads and of its accumulator.
  int64_t chooseWidth(Block &block) const {
    constexpr int kShortCode = 24, kLongCode = 96, kMathWeight = 24;
    // Four lanes share a counter of the generator, and the counters should fill their registers.
    if (!block.getOps<kernel::RandomBitsOp>().empty())
      return unit.bits / 32 * 4;
    int weight = 0;
    block.walk([&](Operation *op) {
      bool isIndexing = llvm::all_of(op->getResultTypes(), [](Type t) { return t.isInteger(64); });
      weight += op->getName().getDialectNamespace() == "math" ? kMathWeight : !isIndexing;
    });
    return unit.bits / 32 * (weight <= kShortCode ? 4 : weight <= kLongCode ? 2 : 1);
  }

  /// A result that no cache can hold is written past them, which saves reading its old contents.
  /// That pays only for whole cache lines.
  bool isStreamed(kernel::StoreOp store) const {
    constexpr int64_t kUncachedBytes = 12 << 20;
    Value buffer = store.getBuffer();
    int64_t bytes = getElementType(buffer).getIntOrFloatBitWidth() / 8;
    return unit.streams && !interleaved && !store.getCombiner() && !store.getCondition() &&
           buffer.hasOneUse() && width * bytes % kLineBytes == 0 &&
           getNumElements(buffer) * bytes >= kUncachedBytes;
  }

  /// Whether so much work is to end early when the run does. A scatter into a donated argument is
  /// not, since that would leave an element with only some of its updates.
  bool mayStop(double work) const {
    kernel::LoopsOp op = kernel;
    return work >= kWorkWorthAsking &&
           !(writesDonor && op.getParallel() < std::ssize(op.getSizes()));
  }

  /// Enough leading loops to give every thread some tasks, but none past a hoisted reduction, which
  /// each task would repeat.
  ArrayRef<Loop> chooseTaskLoops(ArrayRef<Loop> loops, size_t parallel, const Scope &scope) const {
    constexpr int64_t kEnoughTasks = 64;
    size_t count = 1;
    auto isHoisted = [&](kernel::ReductionOpInterface reduce) {
      return !scope.values.contains(reduce->getResult(0)) &&
             !dependence.dependsOn(reduce->getResult(0), loops[count].index);
    };
    for (int64_t tasks = loops[0].size;
         tasks < kEnoughTasks && count < parallel && count + 1 < loops.size() &&
         llvm::none_of(body.getOps<kernel::ReductionOpInterface>(), isHoisted);)
      tasks *= loops[count++].size;
    return loops.take_front(count);
  }

  //===--------------------------------------------------------------------===//
  // Loops
  //===--------------------------------------------------------------------===//

  void emitNest(ArrayRef<Loop> loops, Scope scope) {
    emitReady(body, scope);
    if (loops.empty()) {
      for (auto store : body.getOps<kernel::StoreOp>())
        emitStore(store, scope);
    } else if (loops.size() == 1 && width > 1) {
      emitSteps(llvm::divideCeilSigned(loops[0].size, width), countWorkLeft(loops, scope),
                [&](Value begin, Value end) { emitVectorLoop(loops[0], scope, begin, end); });
    } else {
      emitSteps(loops[0].size, countWorkLeft(loops, scope), [&](Value begin, Value end) {
        b.loop(begin, end, 1,
               [&](Value i) { emitNest(loops.drop_front(), scope.with(loops[0], i)); });
      });
    }
  }

  double countWorkLeft(ArrayRef<Loop> loops, const Scope &scope) const {
    double work = 1;
    for (auto reduce : body.getOps<kernel::ReductionOpInterface>())
      if (!scope.values.contains(reduce->getResult(0)))
        work += countWork(reduce.getTerms(), reduce.getSizes());
    return work * static_cast<double>(countIterations(loops));
  }

  /// The runtime can stop a kernel only between tasks, so a long loop within one goes in blocks.
  void emitSteps(int64_t count, double work, function_ref<void(Value begin, Value end)> emitBlock) {
    constexpr double kFewestBlocks = 16;
    if (!mayStop(work / kFewestBlocks))
      return emitBlock(b.index(0), b.index(count));
    int64_t block = 1 + static_cast<int64_t>(static_cast<double>(count) * kWorkWorthAsking / work);
    b.loop(b.index(0), b.index(count), block, [&](Value start) {
      b.branch(frame.askToGoOn(), [&] { emitBlock(start, b.min(b.add(start, block), count)); });
    });
  }

  /// Runs vectors `begin` to `end` of `loop`. The last of all may be narrower.
  void emitVectorLoop(const Loop &loop, const Scope &scope, Value begin, Value end) {
    int64_t whole = loop.size / width, rest = loop.size % width;
    if (whole > 0)
      b.loop(begin, b.min(end, whole), 1, [&](Value step) {
        emitVector(scope.withVector(loop.index, b.mul(step, width), width));
      });
    if (rest > 0)
      b.branch(b.less(b.sub(b.index(whole), end), 0),
               [&] { emitVector(scope.withVector(loop.index, b.index(whole * width), rest)); });
  }

  void emitVector(const Scope &scope) {
    if (interleaved)
      emitInterleaved(*interleaved, scope);
    else if (transposed)
      emitTransposed(*transposed, scope);
    else
      emitNest({}, scope);
  }

  void emitInterleaved(const Loop &loop, Scope scope) {
    emitReady(body, scope);
    auto turns = llvm::map_to_vector<0>(llvm::seq(loop.size), [&](int64_t turn) {
      Scope inner = scope;
      inner.values[loop.index] = b.index(turn);
      emitReady(body, inner);
      return inner;
    });
    auto write = [&] {
      for (auto store : body.getOps<kernel::StoreOp>())
        b.store(b.interleave(llvm::map_to_vector(
                    turns, [&](const Scope &turn) { return getVector(store.getValue(), turn); })),
                scope.values.at(store.getBuffer()), turns[0].values.at(store.getPosition()));
    };
    turns.back().isWhole ? b.branch(turns.back().isWhole, write) : write();
  }

  /// One vector of each row of a block. What the rows would gather goes by way of the scratch
  /// memory.
  void emitTransposed(const Loop &loop, Scope scope) {
    int64_t square = getSquare();
    Value firstRow = b.mul(scope.values.at(nullptr), square);
    Value mask = loop.size % square ? b.less(b.ramp(firstRow, 1, square), loop.size) : Value();
    auto getRoom = [&](size_t nth) {
      return b.offset(frame.scratch, b.getI64Type(),
                      b.index(static_cast<int64_t>(nth) * square * width));
    };
    emitReady(body, scope);
    Scope corner = scope.with(loop, firstRow);
    for (auto [nth, load] : llvm::enumerate(staged)) {
      auto type = VectorType::get(square, b.getMovedType(load.getType()));
      Value position = emitOnly(load.getPosition(), corner), room = getRoom(nth);
      int64_t stride = getLaneStride(load.getPosition(), scope).value_or(0);
      b.loop(b.index(0), b.index(scope.lanes), square, [&, load = load](Value first) mutable {
        auto columns = llvm::map_to_vector(llvm::seq(square), [&](int64_t column) {
          Value lane = b.add(first, column);
          lane = scope.lanes % square ? b.min(lane, scope.lanes - 1) : lane;
          return b.load(type, scope.values.at(load.getBuffer()),
                        b.add(position, b.mul(lane, stride)), mask);
        });
        for (auto [row, vector] : llvm::enumerate(b.transpose(columns)))
          b.store(vector, room, b.add(first, static_cast<int64_t>(row) * width));
      });
    }
    b.loop(firstRow, b.min(b.add(firstRow, square), loop.size), 1, [&](Value row) {
      Scope inner = scope.with(loop, row);
      for (auto [nth, load] : llvm::enumerate(staged))
        inner.values[load] = b.load(VectorType::get(scope.lanes, load.getType()), getRoom(nth),
                                    b.mul(b.sub(row, firstRow), width));
      emitNest({}, inner);
    });
  }

  //===--------------------------------------------------------------------===//
  // Reductions
  //===--------------------------------------------------------------------===//

  /// One for each value of a reduction.
  using Values = SmallVector<Value, 2>;

  struct Reduction {
    kernel::ReductionOpInterface op;
    /// Vectors of the accumulator's width.
    Values identities;
    /// The width at which the innermost of its own loops runs. It is 1 if the lanes belong to a
    /// loop outside.
    int64_t ownWidth;
  };

  Values combine(const Reduction &r, Values lhs, const Values &rhs) {
    if (auto reduce = dyn_cast<kernel::ReduceOp>(*r.op))
      return {scalar::combine(b, reduce.getCombiner(), reduce.getIsUnsigned(), lhs[0], rhs[0])};
    lhs.append(rhs);
    int64_t lanes = cast<VectorType>(rhs[0].getType()).getNumElements();
    return llvm::map_to_vector<2>(b.apply(r.op->getRegion(1).front(), lhs),
                                  [&](Value value) { return b.splat(value, lanes); });
  }

  /// `count` lanes from `start` on, of each value of `first` followed by that of `second`.
  Values window(const Values &first, const Values &second, int64_t start, int64_t count) {
    Values taken;
    for (auto [x, y] : llvm::zip_equal(first, second))
      taken.push_back(b.window(x, y, start, count));
    return taken;
  }

  Values emitReduction(kernel::ReductionOpInterface op, Scope scope) {
    Nest loops = collapse(getLoops(op), scope);
    bool hasOuterLanes = varies(op->getResult(0), scope);
    Reduction r{op, {}, 1};
    if (!hasOuterLanes) {
      constexpr int64_t kFewestLanes = 4;
      for (Loop &loop : loops)
        if (loop.size >= kFewestLanes && dependence.countScatteredLoads(op, loop.index) <
                                             dependence.countScatteredLoads(op, loops.back().index))
          std::swap(loop, loops.back());
      scope.vectorLoop = nullptr;
      r.ownWidth =
          std::min<int64_t>(chooseWidth(op.getTerms()), llvm::PowerOf2Ceil(loops.back().size));
    }
    int64_t lanes = hasOuterLanes ? scope.lanes : r.ownWidth;
    if (auto reduce = dyn_cast<kernel::ReduceOp>(op.getOperation()))
      r.identities = {b.splat(b.getIdentity(reduce), lanes)};
    for (Value identity : op->getOperands())
      r.identities.push_back(hasOuterLanes ? getVector(identity, scope)
                                           : b.splat(scope.values.at(identity), lanes));
    Values totals = reduceOver(r, loops, scope);
    if (hasOuterLanes)
      return totals;
    for (int64_t half = r.ownWidth / 2; half > 0; half /= 2)
      totals = combine(r, window(totals, totals, 0, half), window(totals, totals, half, half));
    for (Value &total : totals)
      total = vector::ExtractOp::create(b, total, int64_t{0});
    return totals;
  }

  Values reduceOver(Reduction &r, ArrayRef<Loop> loops, Scope scope) {
    Block &block = r.op.getTerms();
    emitReady(block, scope);
    if (loops.empty())
      return llvm::map_to_vector<2>(block.getTerminator()->getOperands(),
                                    [&](Value term) { return getVector(term, scope); });
    const Loop &loop = loops.front();
    bool asks = mayStop(countWork(block, getSizes(loops)));
    if (loops.size() > 1 || scope.vectorLoop)
      return accumulate(r, loop.size, asks, [&](Value i) {
        return reduceOver(r, loops.drop_front(), scope.with(loop, i));
      });

    int64_t whole = loop.size / r.ownWidth, rest = loop.size % r.ownWidth;
    Values totals = accumulate(r, whole, asks, [&](Value step) {
      return reduceOver(r, {}, scope.withVector(loop.index, b.mul(step, r.ownWidth), r.ownWidth));
    });
    if (rest == 0)
      return totals;
    Values last =
        reduceOver(r, {}, scope.withVector(loop.index, b.index(whole * r.ownWidth), rest));
    return combine(r, totals, window(last, r.identities, 0, r.ownWidth));
  }

  /// A long sum of floats goes block by block, and a block run by run, so that its terms are not
  /// lost beside a large total. A loop that `asks` whether to go on has blocks too, which are empty
  /// after a no.
  Values accumulate(const Reduction &r, int64_t count, bool asks,
                    function_ref<Values(Value)> emitTerm) {
    constexpr int64_t kBlock = 1024, kRun = 64;
    if (count == 0)
      return r.identities;
    // Unless a vector's length is a power of two, LLVM carries it round a loop lane by lane.
    int64_t lanes = cast<VectorType>(r.identities[0].getType()).getNumElements();
    auto padded = static_cast<int64_t>(llvm::PowerOf2Ceil(lanes));
    auto pad = [&](const Values &vectors) { return window(vectors, r.identities, 0, padded); };
    auto run = [&](Value begin, Value end, int64_t step,
                   function_ref<Values(Value)> term) -> Values {
      return b.fold(begin, end, step, pad(r.identities),
                    [&](Value i, ValueRange totals) -> SmallVector<Value> {
                      return combine(r, Values(totals), term(i));
                    });
    };
    auto runTerms = [&](Value begin, Value end) {
      return run(begin, end, 1, [&](Value i) { return pad(emitTerm(i)); });
    };
    auto reduce = dyn_cast<kernel::ReduceOp>(*r.op);
    bool rounds = reduce && reduce.getType().isFloat() && reduce.getCombiner() == Combiner::Sum;
    auto runBlock = [&](Value begin, Value end) {
      if (asks)
        end = arith::SelectOp::create(b, frame.askToGoOn(), end, begin);
      if (!rounds || count <= 2 * kRun)
        return runTerms(begin, end);
      return run(begin, end, kRun,
                 [&](Value start) { return runTerms(start, b.min(b.add(start, kRun), end)); });
    };
    bool isOneBlock = count <= kBlock || !(rounds || asks);
    Values totals = isOneBlock ? runBlock(b.index(0), b.index(count))
                               : run(b.index(0), b.index(count), kBlock, [&](Value start) {
                                   return runBlock(start, b.min(b.add(start, kBlock), count));
                                 });
    return window(totals, totals, 0, lanes);
  }

  //===--------------------------------------------------------------------===//
  // Ops
  //===--------------------------------------------------------------------===//

  std::optional<int64_t> getLaneStride(Value value, const Scope &scope) const {
    return scope.vectorLoop ? dependence.getStride(value, scope.vectorLoop) : 0;
  }
  bool varies(Value value, const Scope &scope) const { return getLaneStride(value, scope) != 0; }

  Value getVector(Value value, const Scope &scope) {
    std::optional<int64_t> stride = getLaneStride(value, scope);
    Value emitted = scope.values.at(value);
    return stride.value_or(0) != 0 ? b.ramp(emitted, *stride, scope.lanes)
                                   : b.splat(emitted, scope.lanes);
  }

  void emitReady(Block &block, Scope &scope) {
    for (Operation &op : block) {
      if (op.getNumResults() == 0 || scope.values.contains(op.getResult(0)) ||
          !dependence.dependsOnlyOn(op.getResult(0),
                                    [&](Value loop) { return scope.values.contains(loop); }))
        continue;
      auto reduce = dyn_cast<kernel::ReductionOpInterface>(op);
      Values emitted = reduce ? emitReduction(reduce, scope) : Values{emitOp(&op, scope)};
      for (auto [result, value] : llvm::zip_equal(op.getResults(), emitted))
        scope.values[result] = value;
      if (reduce && writesDonor && &block == &body &&
          mayStop(countWork(reduce.getTerms(), reduce.getSizes())))
        scope.isWhole = frame.askToGoOn();
    }
  }

  /// `value` and what it needs, which is no reduction.
  Value emitOnly(Value value, Scope &scope) {
    if (!scope.values.contains(value)) {
      for (Value operand : value.getDefiningOp()->getOperands())
        emitOnly(operand, scope);
      Value emitted = emitOp(value.getDefiningOp(), scope);
      scope.values[value] = emitted;
    }
    return scope.values.at(value);
  }

  Value emitOp(Operation *op, const Scope &scope) {
    if (auto load = dyn_cast<kernel::LoadOp>(op))
      return emitLoad(load.getBuffer(), load.getPosition(), scope);
    if (auto random = dyn_cast<kernel::RandomBitsOp>(op))
      return emitRandom(random.getKey(), random.getPosition(), scope);
    bool isVector = !getLaneStride(op->getResult(0), scope);
    Type type = op->getResult(0).getType();
    OpRebuild copy{b, {}, {isVector ? VectorType::get(scope.lanes, type) : type}};
    for (Value operand : op->getOperands())
      copy.operands.push_back(isVector ? getVector(operand, scope) : scope.values.at(operand));
    if (isVector && isa<arith::SelectOp>(op) && !varies(op->getOperand(0), scope))
      copy.operands[0] = spreadCondition(scope.values.at(op->getOperand(0)), scope.lanes);
    return copy.clone(op)->getResult(0);
  }

  /// LLVM would make a branch of a select by a broadcast condition, and data is hard to predict.
  Value spreadCondition(Value condition, int64_t lanes) {
    Type i32 = b.getI32Type();
    Value count = b.mul(arith::ExtUIOp::create(b, i32, condition), lanes);
    Value numbers = arith::ConstantOp::create(
        b, b.getI32VectorAttr(llvm::to_vector(llvm::seq(static_cast<int32_t>(lanes)))));
    return arith::CmpIOp::create(b, arith::CmpIPredicate::slt, numbers, b.splat(count, lanes));
  }

  Value emitRandom(Value key, Value position, const Scope &scope) {
    if (!varies(key, scope) && !varies(position, scope))
      return scalar::randomBits(b, scope.values.at(key), scope.values.at(position), 32);
    if (!varies(key, scope) && getLaneStride(position, scope) == 1)
      return emitRandomRun(b, scope.values.at(key), scope.values.at(position), scope.lanes);
    return emitRandomLanes(b, getVector(key, scope), getVector(position, scope));
  }

  Value emitLoad(Value buffer, Value position, const Scope &scope) {
    Type element = getElementType(buffer);
    Value pointer = scope.values.at(buffer);
    std::optional<int64_t> stride = getLaneStride(position, scope);
    if (stride == 0)
      return b.load(element, pointer, scope.values.at(position));
    auto type = VectorType::get(scope.lanes, element);
    if (stride && stride != 1 && *stride >= -kLongestStride && *stride <= kLongestStride)
      return b.loadStrided(type, pointer, scope.values.at(position), *stride,
                           unit.bits / std::max(16U, element.getIntOrFloatBitWidth()));
    if (stride != 1)
      return b.gather(type, pointer, getVector(position, scope));
    prefetchLookup(buffer, position, scope);
    return b.load(type, pointer, scope.values.at(position));
  }

  /// No hardware can guess which row of a table comes next, but the indices tell.
  void prefetchLookup(Value table, Value position, const Scope &scope) {
    constexpr int64_t kCachedBytes = 1 << 20, kRowsAhead = 8;
    Type element = getElementType(table);
    int64_t bytes = element.getIntOrFloatBitWidth() / 8;
    auto [loop, size] = scope.scalarLoop;
    if (size <= 2 * kRowsAhead || getNumElements(table) * bytes <= kCachedBytes ||
        dependence.getStride(position, loop))
      return;
    SmallVector<Operation *> slice;
    llvm::SmallDenseSet<Value> needed = {position};
    for (Operation &op : llvm::reverse(*cast<BlockArgument>(loop).getOwner())) {
      if (llvm::any_of(op.getResults(), [&](Value x) { return needed.contains(x); }) &&
          dependence.dependsOn(op.getResult(0), loop)) {
        slice.push_back(&op);
        needed.insert_range(op.getOperands());
      }
    }
    auto isOneLane = [&](Operation *op) {
      return op->getNumRegions() == 0 && getLaneStride(op->getResult(0), scope);
    };
    if (llvm::none_of(slice, llvm::IsaPred<kernel::LoadOp>) || !llvm::all_of(slice, isOneLane))
      return;
    Scope ahead = scope;
    ahead.values[loop] = b.min(b.add(scope.values.at(loop), kRowsAhead), size - 1);
    ahead.vectorLoop = nullptr;
    for (Operation *op : llvm::reverse(slice))
      ahead.values[op->getResult(0)] = emitOp(op, ahead);
    for (int64_t skip = 0; skip < scope.lanes; skip += kLineBytes / bytes)
      b.prefetch(scope.values.at(table), element, b.add(ahead.values.at(position), skip));
  }

  void emitStore(kernel::StoreOp op, const Scope &scope) {
    auto write = [&] {
      Value value =
          scope.vectorLoop ? getVector(op.getValue(), scope) : scope.values.at(op.getValue());
      if (op.getCombiner())
        value = b.combineStored(op, emitLoad(op.getBuffer(), op.getPosition(), scope), value);
      Value buffer = scope.values.at(op.getBuffer()), position = scope.values.at(op.getPosition());
      if (scope.vectorLoop && scope.lanes == width && isStreamed(op))
        b.stream(value, buffer, position, unit.bits / 8);
      else
        b.store(value, buffer, position);
    };
    Value condition = op.getCondition() ? scope.values.at(op.getCondition()) : nullptr;
    if (scope.isWhole)
      condition = condition ? arith::AndIOp::create(b, condition, scope.isWhole) : scope.isWhole;
    condition ? b.branch(condition, write) : write();
  }

  CodeBuilder &b;
  kernel::LoopsOp kernel;
  Block &body;
  const KernelFrame &frame;
  VectorUnit unit;
  NestAnalysis dependence;
  bool writesDonor;
  /// The width at which the kernel's innermost loop runs.
  int64_t width = 1;
  /// The loop that runs within each vector, if there is one: unrolled, or a block at a time.
  std::optional<Loop> interleaved, transposed;
  /// The loads that `transposed` reads in order.
  SmallVector<kernel::LoadOp> staged;
};

} // namespace

KernelSize emitLoops(CodeBuilder &b, kernel::LoopsOp op, const KernelFrame &frame,
                     VectorUnit unit) {
  LoopEmitter emitter(b, op, frame, unit);
  int64_t tasks = emitter.emit();
  // Streamed stores are ordered with nothing else.
  if (emitter.hasStreamed())
    LLVM::FenceOp::create(b, LLVM::AtomicOrdering::seq_cst);
  return {tasks, countWork(*op.getBody(), op.getSizes())};
}

} // namespace vmesh::cpu
