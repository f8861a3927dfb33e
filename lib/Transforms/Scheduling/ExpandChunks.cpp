//===- ExpandChunks.cpp - A loop over the chunks of a rank's batch --------===//
//
// A chunk is a shard in time, so each op is built for it by the same `localize` hook. The loop
// takes the whole chunks, and a shorter one follows it, so nothing is padded. It carries what is
// used afterwards: the totals of reductions over the batch, and the values that are wanted whole.
//
//===----------------------------------------------------------------------===//

#include "LargeProducts.h"
#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Normalize/Simplify.h"

namespace vmesh {

#define GEN_PASS_DEF_EXPANDCHUNKSPASS
#include "vmesh/Passes.h.inc"

namespace {

/// Builds the ops of a plan for the `size` examples from `offset` on.
class ChunkBuilder {
public:
  ChunkBuilder(const ChunkPlan &plan, Expr offset, int64_t size)
      : b(offset.getBuilder()), plan(plan), offset(offset), size(size) {}

  /// `carried` has what the chunks before have made of each of `outputs`, and gets this one's
  /// share.
  void build(ArrayRef<Value> outputs, MutableArrayRef<Value> carried) {
    for (auto [output, held] : llvm::zip_equal(outputs, carried))
      totals[output] = held;
    for (Operation *op : plan.inside)
      build(op);
    for (auto [output, held] : llvm::zip_equal(outputs, carried)) {
      int64_t dim = plan.dims.lookup_or(output, kNoDim);
      held = dim == kNoDim ? chunks.lookup(output) : insert(chunks.lookup(output), held, dim);
    }
  }

private:
  class OpChunk final : public Shard {
  public:
    OpChunk(ChunkBuilder &chunk, const ChunkPlan::Cut &cut)
        : Shard(chunk.b), chunk(chunk), cut(cut) {}

    LocalDim getOperandDim(unsigned operand, int64_t dim) override {
      return describe(cut.signature.operands[operand][dim]);
    }
    LocalDim getResultDim(unsigned result, int64_t dim) override {
      return describe(cut.signature.results[result][dim]);
    }
    Value cutResult(unsigned result, Value whole) override {
      return chunk.slice(whole, cut.findDim(cut.signature.results[result]));
    }
    Value gatherAlong(unsigned, int64_t, Value local) override { return local; }

  private:
    LocalDim describe(unsigned factor) {
      if (factor != cut.factor)
        return {};
      return {true, false, chunk.offset, Expr::index(builder, chunk.size)};
    }

    ChunkBuilder &chunk;
    const ChunkPlan::Cut &cut;
  };

  Type getChunkType(Value value, int64_t dim) const {
    if (dim == kNoDim)
      return value.getType();
    SmallVector<int64_t> shape(getShape(value));
    shape[dim] = size;
    return RankedTensorType::get(shape, getElementType(value));
  }

  Value slice(Value whole, int64_t dim) { return Expr(b, whole).sliceFrom(dim, offset, size); }

  Value insert(Value chunk, Value whole, int64_t dim) {
    auto tableDims = llvm::to_vector(llvm::seq(getNdim(whole)));
    tableDims[dim] = kNoDim;
    Value rows = Expr::arange(b, size) + offset;
    return ScatterOp::create(b, whole.getType(), CombinerAttr(), chunk, whole, rows, tableDims,
                             ArrayRef(dim), /*unchecked=*/true);
  }

  /// The chunk of `value` along `dim`, or with kNoDim, the value itself.
  Value get(Value value, int64_t dim, int depth = 0) {
    if (dim == kNoDim || plan.dims.contains(value))
      return chunks.lookupOrDefault(value);
    // What came from no batched operand, such as a broadcast weight, is cheaper to make again for
    // the chunk than to store whole.
    constexpr int kMaxDepth = 32;
    auto maker = value.getDefiningOp<ElementalOpInterface>();
    if (!maker || maker.getElementCost() == ElementCost::Expensive || depth == kMaxDepth)
      return slice(chunks.lookupOrDefault(value), dim);
    Signature signature = cast<SignatureOpInterface>(*maker).getSignature();
    ChunkPlan::Cut cut{signature, signature.results[0][dim]};
    if (cut.getFactor().kind != FactorKind::Parallel || cut.getFactor().sizeWithinDim)
      return slice(chunks.lookupOrDefault(value), dim);
    auto key = std::tuple(value, dim, b.getInsertionBlock());
    if (Value made = remade.lookup(key))
      return made;
    Value made = localize(maker, cut, depth + 1).front();
    return remade[key] = made;
  }

  SmallVector<Value> localize(Operation *op, const ChunkPlan::Cut &cut, int depth = 0) {
    OpChunk chunk(*this, cut);
    for (auto [operand, tensor] : llvm::zip_equal(op->getOperands(), cut.signature.operands))
      chunk.operands.push_back(get(operand, cut.findDim(tensor), depth));
    for (auto [result, tensor] : llvm::zip_equal(op->getResults(), cut.signature.results))
      chunk.resultTypes.push_back(getChunkType(result, cut.findDim(tensor)));
    if (cut.getFactor().kind == FactorKind::Parallel)
      return cast<SignatureOpInterface>(op).localize(chunk);

    Expr total(b, totals.at(op->getResult(0)));
    if (cut.signature.accumulator)
      chunk.operands[*cut.signature.accumulator] = total;
    Expr part(b, cast<SignatureOpInterface>(op).localize(chunk).front());
    return {cut.signature.accumulator ? part : total.combine(cut.getFactor().combiner, part)};
  }

  void build(Operation *op) {
    b.setLoc(op->getLoc());
    if (auto control = dyn_cast<ControlOpInterface>(op))
      return buildControl(control);
    if (auto cut = plan.cuts.find(op); cut != plan.cuts.end())
      chunks.map(op->getResults(), localize(op, cut->second));
    else
      b.clone(*op, chunks);
  }

  void buildControl(ControlOpInterface op) {
    DenseMap<OpOperand *, int64_t> tiedDims;
    for (const Tie &tie : op.getTies())
      for (OpOperand *source : tie.sources)
        tiedDims[source] = plan.dims.lookup_or(tie.targets.front(), kNoDim);
    (void)rebuildControl(
        b, op, chunks,
        [&](Value value) { return getChunkType(value, plan.dims.lookup_or(value, kNoDim)); },
        [&](OpOperand &use) { return get(use.get(), tiedDims.lookup_or(&use, kNoDim)); },
        [&](Block &block) {
          for (Operation &inner : block.without_terminator())
            build(&inner);
          return success();
        });
  }

  Builder &b;
  const ChunkPlan &plan;
  Expr offset;
  int64_t size;
  IRMapping chunks;
  DenseMap<Value, Value> totals;
  DenseMap<std::tuple<Value, int64_t, Block *>, Value> remade;
};

} // namespace

static const ChunkPlan::Cut *findReduction(const ChunkPlan &plan, Value value) {
  auto cut = plan.cuts.find(value.getDefiningOp());
  bool reduces = cut != plan.cuts.end() && cut->second.getFactor().kind == FactorKind::Reduced;
  return reduces ? &cut->second : nullptr;
}

static SmallVector<Value> findOutputs(const ChunkPlan &plan, Block &block) {
  DenseSet<Operation *> inside(plan.inside.begin(), plan.inside.end());
  auto isOutside = [&](Operation *user) {
    return !inside.contains(block.findAncestorOpInBlock(*user));
  };
  SmallVector<Value> outputs;
  for (Operation *op : plan.inside)
    for (Value result : op->getResults())
      if (findReduction(plan, result) || llvm::any_of(result.getUsers(), isOutside))
        outputs.push_back(result);
  return outputs;
}

static Value getInitialValue(Builder &b, const ChunkPlan &plan, Value output) {
  const ChunkPlan::Cut *cut = findReduction(plan, output);
  if (cut && cut->signature.accumulator)
    return output.getDefiningOp()->getOperand(*cut->signature.accumulator);
  Combiner combiner = cut ? cut->getFactor().combiner : Combiner::Sum;
  return Expr(b, output).identity(combiner).broadcastTo(getShape(output));
}

static void eraseInChunks(InChunksOp op) {
  op.getResult().replaceAllUsesWith(op.getInput());
  op.erase();
}

static void buildLoop(ArrayRef<InChunksOp> starts, int64_t examples,
                      const DenseSet<Operation *> *only = nullptr) {
  InChunksOp first = starts.front();
  Block &block = *first->getBlock();
  int64_t size = first.getSize();
  ChunkPlan plan(starts, only);
  SmallVector<Value> outputs = findOutputs(plan, block);
  for (Operation *op : plan.after)
    op->moveBefore(&block, block.end());
  Builder b(first.getLoc(), plan.after.front());

  int64_t end = examples - examples % size;
  Expr zero = Expr::index(b, 0);
  SmallVector<Value> carried = {zero < end, zero};
  for (Value output : outputs)
    carried.push_back(getInitialValue(b, plan, output));
  auto loop = WhileOp::create(b, ValueRange(carried).getTypes(), carried, /*masked=*/false);
  note::add(loop, note::kTurns, b.getI64IntegerAttr(examples / size));
  Block *body = b.createBlock(&loop.getRegion(), {}, loop.getResultTypes(),
                              SmallVector<Location>(carried.size(), b.getLoc()));
  carried.assign(body->args_begin(), body->args_end());
  Expr offset(b, carried[1]);
  ChunkBuilder(plan, offset, size).build(outputs, MutableArrayRef(carried).drop_front(2));
  carried[1] = offset + size;
  carried[0] = Expr(b, carried[1]) < end;
  YieldOp::create(b, carried);

  b.setInsertionPointAfter(loop);
  SmallVector<Value> results(loop.getResults().drop_front(2));
  if (end < examples)
    ChunkBuilder(plan, Expr::index(b, end), examples - end).build(outputs, results);
  for (auto [output, result] : llvm::zip_equal(outputs, results))
    output.replaceAllUsesWith(result);
  for (Operation *op : llvm::reverse(plan.inside))
    op->erase();
}

/// A rank may hold more of one operand's batch than of another's, if an op is yet to cut it.
static void expandGroup(InChunksOp first) {
  auto countExamples = [](InChunksOp op) { return getShape(op)[op.getDim()]; };
  int64_t group = first.getGroup(), examples = countExamples(first);
  Block &block = *first->getBlock();
  auto listGroup = [&] {
    return llvm::filter_to_vector(llvm::to_vector(block.getOps<InChunksOp>()),
                                  [&](InChunksOp op) { return op.getGroup() == group; });
  };
  for (InChunksOp op : listGroup())
    examples = std::min(examples, countExamples(op));
  if (examples > first.getSize())
    buildLoop(llvm::filter_to_vector(listGroup(),
                                     [&](InChunksOp op) { return countExamples(op) == examples; }),
              examples);
  block.walk([&](InChunksOp op) {
    if (op.getGroup() == group && (op->getBlock() == &block || countExamples(op) <= op.getSize()))
      eraseInChunks(op);
  });
}

static void expandIn(Block &block) {
  for (auto starts = block.getOps<InChunksOp>(); !starts.empty();
       starts = block.getOps<InChunksOp>())
    expandGroup(*starts.begin());
  for (Operation &op : block)
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        expandIn(inner);
}

/// Building a loop erases ops, and so the search starts again.
static bool expandLargeProducts(Block &block) {
  DenseSet<Operation *> refused;
  for (bool changed = false;;) {
    auto product = llvm::find_if(
        block, [&](Operation &op) { return isLargeProduct(&op) && !refused.contains(&op); });
    if (product == block.end())
      return changed;
    std::optional<OwnChunks> chunks = chunkLargeProduct(&*product);
    if (!chunks) {
      refused.insert(&*product);
      continue;
    }
    buildLoop(chunks->start, getShape(chunks->start)[chunks->start.getDim()], &chunks->ops);
    block.walk(eraseInChunks);
    changed = true;
  }
}

namespace {

struct ExpandChunksPass : impl::ExpandChunksPassBase<ExpandChunksPass> {
  void runOnOperation() override {
    bool changed = false;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (!function.walk([](InChunksOp) { return WalkResult::interrupt(); }).wasInterrupted())
        continue;
      if (!function->hasAttr(kPerRankAttr) && findMeshWithin(function)) {
        function.emitOpError() << "works on global tensors; run --vmesh-localize first";
        return signalPassFailure();
      }
      if (failed(verifySizesAreKnown(function)))
        return signalPassFailure();
      for (Block &block : function.getBody())
        expandIn(block);
      simplify(function);
      changed = true;
    }
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      bool isOneRanks = function->hasAttr(kPerRankAttr) || !findMeshWithin(function);
      if (isOneRanks && !function.isExternal() && expandLargeProducts(function.front())) {
        simplify(function);
        changed = true;
      }
    }
    if (!changed)
      markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace vmesh
