//===- LowerLoops.cpp - A kernel.loops as GPU kernels ---------------------===//
//
// The loops that its reductions depend on count a kernel's *rows*.
//
// 1. Move out each reduction that does not suit the kernel around it, into a kernel of its own.
//    One with few results and many terms leaves parts, which a second step combines in a fixed
//    order.
// 2. If a row has many neighbouring terms, or loops of its own, give each row a team of threads: a
//    part of a warp, a warp or a block. Where the row fits in their registers, unroll, so that it
//    is read once.
// 3. Otherwise give each thread a vector of neighbouring results.
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

namespace vmesh::cuda {

/// Up to so many terms, a thread may as well compute a reduction by itself wherever it stands.
constexpr int64_t kShortReduction = 32;

//===----------------------------------------------------------------------===//
// A thread for each few results
//===----------------------------------------------------------------------===//

namespace {

/// Which results a thread gets. Threads go through the loops in order, but for two exceptions.
struct ElementMapping {
  int64_t lanes = 1;
  /// A thread takes this many vectors, `spacing` apart, so that they share the loads that do not
  /// depend on the last loop.
  int64_t repeats = 1, spacing = 1;
  /// A loop along which some load goes in order, while it jumps along the last. A warp then covers
  /// kTile of its iterations, and so reads and writes whole sectors of memory.
  std::optional<size_t> tiled;
  static constexpr int64_t kTile = 8;
};

} // namespace

static ElementMapping mapElements(kernel::LoopsOp op, const NestAnalysis &analysis,
                                  ArrayRef<Loop> nest) {
  constexpr int64_t kWorthATail = 1024, kMostRepeats = 4, kLeastSpacing = 8, kShortCode = 48;
  ElementMapping mapping;
  if (nest.empty())
    return mapping;
  Loop last = nest.back();
  auto reductions = op.getBody()->getOps<kernel::ReduceOp>();
  if (llvm::none_of(reductions,
                    [&](Operation *r) { return analysis.countScatteredLoads(r, last.index); }))
    mapping.lanes = getVectorLength(analysis, op, last.index);
  if (nest.size() > 1 || last.size < kWorthATail)
    mapping.lanes = std::gcd(mapping.lanes, last.size);

  bool sharesLoads = false;
  for (auto load : op.getBody()->getOps<kernel::LoadOp>()) {
    std::optional<int64_t> stride = analysis.getStride(load.getPosition(), last.index);
    sharesLoads |= stride == 0;
    for (auto [position, loop] : llvm::enumerate(nest.drop_back()))
      if (stride.value_or(0) >= ElementMapping::kTile && loop.size >= ElementMapping::kTile &&
          analysis.getStride(load.getPosition(), loop.index) == 1)
        mapping.tiled = position;
  }
  int64_t chunks = last.size / mapping.lanes;
  if (sharesLoads && !mapping.tiled && nest.size() > 1 && reductions.empty() &&
      chunks % kLeastSpacing == 0 && getCodeSize(op) <= kShortCode) {
    mapping.repeats = std::gcd(chunks / kLeastSpacing, kMostRepeats);
    mapping.spacing = std::gcd(chunks / mapping.repeats, kWarpSize);
  }
  return mapping;
}

static int64_t getLargestIndex(kernel::LoopsOp op) {
  int64_t largest = countElements(op.getSizes());
  op.walk([&](kernel::ReduceOp reduce) { largest = std::max(largest, countTerms(reduce)); });
  return largest;
}

void emitByElement(Device &device, kernel::LoopsOp op, ArrayRef<Loop> parallel,
                   ArrayRef<Loop> serial, bool isAtomic) {
  NestAnalysis analysis(op);
  Nest nest = analysis.collapse(parallel), inner = analysis.collapse(serial);
  // Neighbouring threads should hit neighbouring addresses with one atomic instruction.
  ElementMapping mapping = isAtomic ? ElementMapping() : mapElements(op, analysis, nest);
  constexpr int64_t kTile = ElementMapping::kTile;
  int64_t lanes = mapping.lanes, count = countIterations(nest), tiles = 0;
  Loop tiled{};
  if (mapping.tiled) {
    tiled = nest[*mapping.tiled];
    nest.erase(nest.begin() + *mapping.tiled);
    tiles = divideUp(tiled.size, kTile);
    count = countIterations(nest) * tiles * kTile;
  }
  int64_t whole = count / lanes / mapping.repeats, rest = count % lanes;

  DeviceKernel k(device, serial.empty() && !isAtomic ? "map" : "scatter", whole + (rest > 0), 0,
                 std::max(count, getLargestIndex(op)));
  BodyEmitter body(k, analysis);
  SmallVector<Operation *> effects = getEffects(op);
  auto run = [&](Scope scope) {
    body.hoistOperands(effects, scope);
    body.share(scope, inner, {k.number(0)}, {}, [&](Scope &at, const Lanes &) {
      body.emitEffects(effects, at, isAtomic);
      return Lanes();
    });
  };
  Index thread = k.getGlobalThread();
  k.inFirstThreads(whole, [&] {
    if (mapping.tiled) {
      int64_t chunks = nest.back().size / lanes;
      Index chunk = thread / kTile % chunks, others = thread / (kTile * chunks);
      Index along = others % tiles * kTile + thread % kTile;
      k.when(tiled.size % kTile ? along < tiled.size : Value(), [&] {
        run(body.enterChunk(body.enter(Scope(), tiled, along), nest,
                            others / tiles * chunks + chunk, lanes));
      });
    } else if (mapping.repeats > 1) {
      int64_t perRow = nest.back().size / lanes / mapping.repeats, spacing = mapping.spacing;
      Scope row = body.enter(Scope(), ArrayRef(nest).drop_back(), thread / perRow);
      Index first = thread % perRow / spacing * (spacing * mapping.repeats) + thread % spacing;
      for (int64_t repeat : llvm::seq(mapping.repeats))
        run(body.enterChunk(row, nest.back(), first + repeat * spacing, lanes));
    } else {
      run(body.enterChunk(Scope(), nest, thread, lanes));
    }
  });
  if (rest > 0)
    k.when(thread.equals(whole),
           [&] { run(body.enter(Scope(), nest, k.number(whole * lanes), rest)); });
  k.finish();
}

//===----------------------------------------------------------------------===//
// A team for each row
//===----------------------------------------------------------------------===//

namespace {

struct RowMapping {
  Nest rows;
  /// The reductions that the team shares.
  SmallVector<kernel::ReduceOp> reductions;
  /// The loops of each of those, and last the kernel's own within a row.
  SmallVector<Nest> phases;
  int64_t teamSize = 1, lanes = 1;
  bool isUnrolled = false;
};

} // namespace

/// The registers that hold one column of what the kernel reads in more than one phase.
static int64_t countReusedWords(kernel::LoopsOp op, const NestAnalysis &analysis,
                                ArrayRef<Nest> phases) {
  llvm::MapVector<Value, SetVector<const Nest *>> readers;
  op.walk([&](kernel::LoadOp load) {
    for (const Nest &phase : phases)
      if (!phase.empty() && analysis.dependsOn(load.getPosition(), phase.back().index))
        readers[getOuterValue(load.getBuffer())].insert(&phase);
  });
  int64_t words = 0;
  for (auto &[buffer, phasesOfBuffer] : readers)
    words += phasesOfBuffer.size() > 1 ? divideUp(getElementBytes(buffer), 4) : 0;
  return words;
}

static RowMapping mapRows(kernel::LoopsOp op, const NestAnalysis &analysis, size_t rowLoops,
                          ArrayRef<kernel::ReduceOp> reductions, int64_t parts) {
  // A block of 512 threads leaves each 128 registers, of which the row may take half.
  constexpr int64_t kLargestTeam = 512, kMostWords = kernel::kLongestRow / kLargestTeam;
  constexpr int64_t kUsualSteps = 4, kMostCode = 8192;
  Nest loops = getLoops(op);
  RowMapping mapping{analysis.collapse(ArrayRef(loops).take_front(rowLoops)),
                     SmallVector<kernel::ReduceOp>(reductions)};
  auto phases = llvm::map_to_vector(reductions, [](Operation *r) { return getLoops(r); });
  phases.emplace_back(ArrayRef(loops).drop_front(rowLoops));

  int64_t longest = 1, lanes = 0;
  for (const Nest &phase : phases) {
    const Nest &nest = mapping.phases.emplace_back(analysis.collapse(phase, phases));
    longest = std::max(longest, countIterations(nest) / parts);
    if (!nest.empty())
      lanes = std::gcd(
          lanes, std::gcd(nest.back().size, getVectorLength(analysis, op, nest.back().index)));
  }
  mapping.lanes = std::max<int64_t>(lanes, 1);
  int64_t chunks = divideUp(longest, mapping.lanes);
  mapping.teamSize = chunks <= kWarpSize
                         ? llvm::PowerOf2Ceil(chunks)
                         : std::clamp<int64_t>(llvm::PowerOf2Ceil(divideUp(chunks, kUsualSteps)),
                                               kWarpSize, kBlockSize);

  int64_t words = countReusedWords(op, analysis, mapping.phases);
  auto countElementsEach = [&] { return divideUp(chunks, mapping.teamSize) * mapping.lanes; };
  if (mapping.teamSize == kBlockSize && countElementsEach() * words > kMostWords / 2)
    mapping.teamSize = kLargestTeam;
  mapping.isUnrolled = words > 0 && countElementsEach() * words <= kMostWords &&
                       countElementsEach() * getCodeSize(op) <= kMostCode;
  return mapping;
}

/// Gives every member of a team the combination of their values.
static Value combineAcross(DeviceKernel &k, int64_t teamSize, Value value,
                           function_ref<Value(Value, Value)> combine) {
  auto withinWarp = [&](int64_t size) {
    for (int64_t distance = size / 2; distance > 0; distance /= 2)
      value = combine(value, k.shuffle(gpu::ShuffleMode::XOR, value, k.number(distance)));
  };
  withinWarp(std::min(teamSize, kWarpSize));
  if (int64_t warps = teamSize / kWarpSize; warps > 1) {
    DeviceKernel::SharedArray totals = k.allocateShared(value.getType(), warps);
    Index thread = k.getThread();
    k.when((thread % kWarpSize).equals(0), [&] { k.write(totals, thread / kWarpSize, value); });
    k.barrier();
    value = k.read(totals, thread % warps);
    withinWarp(warps);
  }
  return value;
}

/// If `part` is given, it is the last of the rows' loops, and the teams along it share the terms.
static void emitByRow(Device &device, kernel::LoopsOp op, size_t rowLoops,
                      ArrayRef<kernel::ReduceOp> reductions, const Loop *part = nullptr) {
  NestAnalysis analysis(op);
  RowMapping mapping = mapRows(op, analysis, rowLoops, reductions, part ? part->size : 1);
  int64_t size = mapping.teamSize, rows = countIterations(mapping.rows);
  DeviceKernel k(device, "rows", rows * size, size > kWarpSize ? size : 0, getLargestIndex(op));
  BodyEmitter body(k, analysis);
  const Nest &columns = mapping.phases.back();
  SmallVector<Operation *> ofRow, ofColumn;
  for (Operation *effect : getEffects(op)) {
    bool isOfColumn = llvm::any_of(
        columns, [&](const Loop &loop) { return analysis.dependsOn(effect, loop.index); });
    (isOfColumn ? ofColumn : ofRow).push_back(effect);
  }

  // A warp stays whole for its shuffles, so its last teams may have no row.
  int64_t threads = size > 1 ? llvm::alignTo(rows * size, kWarpSize) : rows;
  k.inFirstThreads(threads, [&] {
    Index row = size > kWarpSize ? k.getBlock() : k.getGlobalThread() / size;
    Index member = k.getThread() % size;
    Scope scope = body.enter(Scope(), mapping.rows, row);
    scope.mask = threads > rows * size ? row < rows : Value();
    Team team{member, size, mapping.lanes, mapping.isUnrolled};
    if (part)
      team = {k.toIndex(scope.values.at(part->index)[0]) * size + member, size * part->size,
              mapping.lanes};
    for (auto [reduce, nest] : llvm::zip(mapping.reductions, mapping.phases)) {
      Value total = combineAcross(k, size, body.reduce(reduce, nest, scope, team)[0],
                                  [&](Value a, Value b) { return body.combine(reduce, a, b); });
      scope.values[reduce] = {total};
    }
    body.hoistOperands(ofColumn, scope);
    if (!ofColumn.empty())
      body.share(scope, columns, team, {}, [&](Scope &at, const Lanes &) {
        body.emitEffects(ofColumn, at);
        return Lanes();
      });
    if (!ofRow.empty())
      k.when(member.equals(0), [&] { body.emitEffects(ofRow, scope); });
  });
  k.finish();
}

/// The first loop of `op` counts parts, and each thread sums its part of a few columns.
static void emitColumnParts(Device &device, kernel::LoopsOp op, kernel::ReduceOp reduce) {
  NestAnalysis analysis(op);
  Nest loops = getLoops(op), columns = analysis.collapse(ArrayRef(loops).drop_front());
  int64_t lanes =
      std::gcd(getVectorLength(analysis, op, columns.back().index), columns.back().size);
  int64_t chunks = countIterations(columns) / lanes, threads = loops[0].size * chunks;
  DeviceKernel k(device, "columns", threads, 0, getLargestIndex(op));
  BodyEmitter body(k, analysis);
  k.inFirstThreads(threads, [&] {
    Index part = k.getGlobalThread() / chunks;
    Scope scope = body.enterChunk(body.enter(Scope(), loops[0], part), columns,
                                  k.getGlobalThread() % chunks, lanes);
    Lanes totals =
        body.reduce(reduce, analysis.collapse(getLoops(reduce)), scope, {part, loops[0].size});
    scope.values[reduce] = totals;
    body.emitEffects(getEffects(op), scope);
  });
  k.finish();
}

//===----------------------------------------------------------------------===//
// Choosing
//===----------------------------------------------------------------------===//

static SmallVector<kernel::ReduceOp> getReductions(kernel::LoopsOp op) {
  return llvm::to_vector(op.getBody()->getOps<kernel::ReduceOp>());
}

static size_t countRowLoops(kernel::LoopsOp op, const NestAnalysis &analysis) {
  size_t count = 0;
  for (kernel::ReduceOp reduce : getReductions(op))
    for (auto [position, loop] : llvm::enumerate(getLoops(op)))
      if (analysis.dependsOn(reduce.getResult(), loop.index))
        count = std::max(count, position + 1);
  return count;
}

/// The loops around `reduce` that it depends on, outermost first.
static Nest getOwnRows(kernel::ReduceOp reduce, const NestAnalysis &analysis) {
  Nest rows;
  for (Operation *around = reduce; !isa<kernel::LoopsOp>(around);) {
    around = around->getParentOp();
    Nest own = llvm::filter_to_vector(getLoops(around), [&](const Loop &loop) {
      return analysis.dependsOn(reduce.getResult(), loop.index);
    });
    rows.insert(rows.begin(), own.begin(), own.end());
  }
  return rows;
}

/// Into how many parts to cut a reduction so that it fills the card.
static int64_t countParts(kernel::ReduceOp reduce, const NestAnalysis &analysis) {
  constexpr int64_t kLongColumn = 256, kTermsOfAThread = 32, kUsualLanes = 4;
  Nest rows = getOwnRows(reduce, analysis);
  int64_t terms = countTerms(reduce), results = countIterations(rows), parts = 1;
  if (analysis.reducesColumns(reduce, rows)) {
    if (terms >= kLongColumn)
      parts = std::min(terms / kTermsOfAThread, kEnoughThreads * kUsualLanes / results);
  } else if (terms > kernel::kLongestRow) {
    parts =
        std::min(terms / (kBlockSize * kTermsOfAThread), 2 * kEnoughThreads / kBlockSize / results);
  }
  return std::max<int64_t>(parts, 1);
}

static bool isScatter(kernel::LoopsOp op) { return op.getParallel() < std::ssize(op.getSizes()); }

static bool suitsItsKernel(kernel::LoopsOp op, kernel::ReduceOp reduce,
                           const NestAnalysis &analysis) {
  constexpr int64_t kFewRows = 128;
  bool isShort = countTerms(reduce) <= kShortReduction;
  if (reduce->getParentOp() != op || isScatter(op))
    return isShort;
  Nest loops = getLoops(op), rows = getOwnRows(reduce, analysis);
  size_t rowLoops = countRowLoops(op, analysis);
  int64_t columns = countIterations(ArrayRef(loops).drop_front(rowLoops));
  if (columns > kernel::kLongestRow && countIterations(loops) / columns < kFewRows)
    return false;
  return isShort || (rows.size() == rowLoops && countParts(reduce, analysis) == 1 &&
                     (columns == 1 || !analysis.reducesColumns(reduce, rows)));
}

/// Has another kernel compute `reduce`, or its parts, for `op` to read.
static void moveOut(Device &device, kernel::LoopsOp op, kernel::ReduceOp reduce,
                    const NestAnalysis &analysis) {
  Nest loops = getOwnRows(reduce, analysis);
  int64_t parts = countParts(reduce, analysis);
  bool isByColumn = analysis.reducesColumns(reduce, loops);
  Loop *part = nullptr;
  if (parts > 1)
    part = loops.insert(isByColumn ? loops.begin() : loops.end(), {nullptr, parts, {}});
  KernelCopy copy(device, loops);
  auto copied = copy.copy(reduce).getDefiningOp<kernel::ReduceOp>();
  auto [first, buffer] = copy.finish(copied);
  if (!part) {
    lowerLoops(device, first);
  } else {
    Loop last = getLoops(first).back();
    isByColumn ? emitColumnParts(device, first, copied)
               : emitByRow(device, first, loops.size(), copied, &last);
    first.erase();
  }

  op.getInputsMutable().append(buffer);
  Value argument = op.getBody()->addArgument(buffer.getType(), op.getLoc());
  Builder b(reduce.getLoc(), reduce);
  auto load = [&] {
    auto indices = llvm::map_to_vector(loops, [](const Loop &loop) { return loop.index; });
    Value stored = kernel::LoadOp::create(b, getElementType(buffer), argument,
                                          scalar::linearize(b, indices, getSizes(loops)));
    return reduce.getType().isInteger(1) ? scalar::fromStorage(b, stored, reduce.getType())
                                         : stored;
  };
  if (part) {
    auto second = kernel::ReduceOp::create(b, reduce.getType(), reduce.getCombiner(),
                                           ArrayRef<int64_t>{parts}, reduce.getIsUnsigned());
    part->index =
        b.createBlock(&second.getRegion(), {}, b.getI64Type(), b.getLoc())->getArgument(0);
    kernel::YieldOp::create(b, load());
    reduce.replaceAllUsesWith(second.getResult());
  } else {
    reduce.replaceAllUsesWith(load());
  }
  reduce.erase();
}

/// Inner and earlier reductions go first, so that no copy repeats one that is moved out.
static bool moveOutOne(Device &device, kernel::LoopsOp op) {
  eraseDeadCode(op);
  NestAnalysis analysis(op);
  kernel::ReduceOp misfit;
  op.walk([&](kernel::ReduceOp reduce) {
    if (!misfit && !suitsItsKernel(op, reduce, analysis))
      misfit = reduce;
  });
  if (misfit)
    moveOut(device, op, misfit, analysis);
  return misfit != nullptr;
}

static bool needsTeams(kernel::LoopsOp op, const NestAnalysis &analysis, size_t rowLoops) {
  constexpr int64_t kShortRow = 8;
  Nest loops = getLoops(op);
  return llvm::any_of(getReductions(op), [&](kernel::ReduceOp reduce) {
    bool isOneRun = analysis.collapse(getLoops(reduce)).size() == 1;
    return rowLoops < loops.size() ||
           (!analysis.reducesColumns(reduce, loops) &&
            countTerms(reduce) > (isOneRun ? kShortRow : kShortReduction));
  });
}

void lowerLoops(Device &device, kernel::LoopsOp op) {
  while (moveOutOne(device, op)) {
  }
  NestAnalysis analysis(op);
  size_t rowLoops = countRowLoops(op, analysis);
  if (isScatter(op))
    lowerScatter(device, op);
  else if (needsTeams(op, analysis, rowLoops))
    emitByRow(device, op, rowLoops, getReductions(op));
  else
    emitByElement(device, op, getLoops(op), {}, /*isAtomic=*/false);
  op.erase();
}

} // namespace vmesh::cuda
