//===- Batch.cpp - Replace each vmap with ops on the batch ----------------===//
//
// Before: each op is in its core form.
// After:  no vmap is left.
//
// One pattern rewrites a vmap that holds no other, so nests go innermost first. It takes the ops of
// the region in order. An op with no batched operand moves out as it is. Any other is rebuilt with
// one more factor, the batch, as dim 0; its signature says which operands must be broadcast for
// that. Before that, an op that cannot take a factor is put in a batch_loop, which can,
// and control flow is made the same for all examples (Divergence.cpp).
//
//===----------------------------------------------------------------------===//

#include "Divergence.h"
#include "KeepBatch.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Check/Requirements.h"

#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace vmesh {

#define GEN_PASS_DEF_BATCHPASS
#include "vmesh/Passes.h.inc"

namespace {

/// Tells the user of each place where batching falls back to a loop, once.
class FallbackReporter {
public:
  explicit FallbackReporter(std::optional<DiagnosticSeverity> severity) : severity(severity) {}

  /// A batch_loop is new if it has no loop yet.
  LogicalResult reportIfNew(Operation *op) {
    auto loop = dyn_cast<BatchLoopOp>(op);
    if (!loop || !loop.getSizes().empty())
      return success();
    loop.walk([&](SignatureOpInterface inner) {
      if (inner.getSignature().opaque)
        op = inner;
    });
    if (!severity || !reported.insert(op->getLoc()).second)
      return success();
    bool isError = severity == DiagnosticSeverity::Error;
    InFlightDiagnostic diag = isError ? emitError(op->getLoc()) : emitWarning(op->getLoc());
    diag << "vmap cannot batch ";
    if (Attribute callee = op->getAttr("callee"))
      diag << callee;
    else
      diag << "'" << op->getName() << "'";
    auto call = dyn_cast<CustomCallOp>(op);
    diag << ", so a fallback runs it "
         << (call && call.takesBatches() ? "for each rank's examples, outside the compiled code"
                                         : "once for each example, which is slow");
    if (!isError)
      diag << "; --fallback=ignore silences this";
    return failure(isError);
  }

private:
  std::optional<DiagnosticSeverity> severity;
  DenseSet<Location> reported;
};

class Batcher {
public:
  Batcher(Builder &b, VmapOp vmap, FallbackReporter &fallbacks)
      : b(b), size(vmap.getBatchSize()), batched(removeDivergence(vmap)), fallbacks(fallbacks) {}

  /// `rebuilt` has the batch as dim 0 if `example` differs by example.
  void map(Value example, Value rebuilt) { mapping.map(example, rebuilt); }

  Value get(Value example, bool withBatch) {
    Value rebuilt = mapping.lookupOrDefault(example);
    if (!withBatch || batched.contains(example))
      return rebuilt;
    return Expr(b, rebuilt).broadcastTo(addBatchDim(example).getShape());
  }

  LogicalResult batch(Block &block) {
    for (Operation &op : block.without_terminator()) {
      b.setLoc(op.getLoc());
      auto control = dyn_cast<ControlOpInterface>(op);
      if (failed(control ? batchControl(control) : batchOp(&op)))
        return failure();
    }
    return success();
  }

private:
  RankedTensorType addBatchDim(Value example) const {
    return RankedTensorType::Builder(dropPlacements(example.getType())).insertDim(size, 0);
  }

  static LogicalResult checkRoomForBatch(Operation *op) {
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      if (getNdim(value) >= kMaxNdim)
        return op->emitOpError() << "would have a tensor of rank over " << kMaxNdim
                                 << " once it is batched";
    return success();
  }

  LogicalResult batchOp(Operation *op) {
    auto batchable = dyn_cast<SignatureOpInterface>(op);
    if (!batchable)
      return op->emitOpError() << "has no signature, so it cannot stand in a vmap";
    Signature signature = batchable.getSignature();
    if (!signature.alwaysBatched &&
        llvm::none_of(op->getOperands(), [&](Value v) { return batched.contains(v); })) {
      b.clone(*op, mapping);
      return success();
    }
    for (unsigned index : signature.neverBatched)
      if (batched.contains(op->getOperand(index)))
        return op->emitOpError() << "needs operand #" << index
                                 << " to be the same for every example of the vmap";
    if (failed(checkRoomForBatch(op)) || failed(fallbacks.reportIfNew(op)))
      return failure();

    Batch batch{{b, {}, {}}, size, {}};
    for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
      batch.isBatched.push_back(batched.contains(operand) ||
                                !llvm::is_contained(signature.mayLackFactors, index));
      batch.operands.push_back(get(operand, batch.isBatched.back()));
    }
    for (Value result : op->getResults())
      batch.resultTypes.push_back(addBatchDim(result));
    mapping.map(op->getResults(), batchable.rebuild(batch));
    return success();
  }

  /// All the values of a tie have the batch if any does.
  LogicalResult batchControl(ControlOpInterface op) {
    DenseSet<OpOperand *> needsBatch;
    for (const Tie &tie : op.getTies())
      if (batched.contains(tie.targets.front()))
        needsBatch.insert_range(tie.sources);
    if (!needsBatch.empty() && failed(checkRoomForBatch(op)))
      return failure();
    return rebuildControl(
        b, op, mapping,
        [&](Value value) { return batched.contains(value) ? addBatchDim(value) : value.getType(); },
        [&](OpOperand &use) { return get(use.get(), needsBatch.contains(&use)); },
        [&](Block &block) { return batch(block); });
  }

  Builder &b;
  int64_t size;
  DenseSet<Value> batched;
  FallbackReporter &fallbacks;
  IRMapping mapping;
};

class EliminateVmap : public OpRewritePattern<VmapOp> {
public:
  EliminateVmap(MLIRContext *context, FallbackReporter &fallbacks, bool &anyFailed)
      : OpRewritePattern(context), fallbacks(fallbacks), anyFailed(anyFailed) {}

  LogicalResult matchAndRewrite(VmapOp vmap, PatternRewriter &rewriter) const override {
    if (anyFailed || vmap.getBatchSize() == 0)
      return failure();
    Builder b(vmap.getLoc(), rewriter);
    Batcher batcher(b, vmap, fallbacks);
    Block &body = *vmap.getBody();
    for (auto [example, input, dim] :
         llvm::zip_equal(body.getArguments(), vmap.getInputs(), vmap.getInDims()))
      batcher.map(example, dim == kNoDim ? input : Expr(b, input).moveDim(dim, 0));
    anyFailed = failed(batcher.batch(body));
    if (anyFailed)
      return failure();

    b.setLoc(vmap.getLoc());
    SmallVector<Value> results;
    for (auto [example, dim, type] : llvm::zip_equal(body.getTerminator()->getOperands(),
                                                     vmap.getOutDims(), vmap.getResultTypes()))
      results.push_back(
          Expr(b, batcher.get(example, /*withBatch=*/true)).moveDim(0, dim).withType(type));
    rewriter.replaceOp(vmap, results);
    return success();
  }

private:
  FallbackReporter &fallbacks;
  bool &anyFailed;
};

/// With no examples the region never runs, not even the ops that all examples would share.
struct EliminateEmptyVmap : OpRewritePattern<VmapOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(VmapOp vmap, PatternRewriter &rewriter) const override {
    if (vmap.getBatchSize() != 0)
      return failure();
    Builder b(vmap.getLoc(), rewriter);
    rewriter.replaceOp(vmap, llvm::map_to_vector(vmap.getResults(), [&](Value result) -> Value {
                         return Expr::full(b, getShape(result), getElementType(result),
                                           b.getI64IntegerAttr(0));
                       }));
    return success();
  }
};

/// Chunks are of a rank's examples, so they must wait until the batch has been split.
void markChunks(ModuleOp module) {
  int64_t group = 0;
  module.walk([&](InChunksOp op) { group = std::max(group, op.getGroup() % INT64_MAX + 1); });
  module.walk([&](VmapOp vmap) {
    int64_t size = vmap.getChunkSize().value_or(INT64_MAX);
    if (size >= vmap.getBatchSize())
      return;
    Builder b(vmap.getLoc(), vmap);
    for (auto [input, dim] : llvm::zip_equal(vmap->getOpOperands(), vmap.getInDims()))
      if (dim != kNoDim)
        input.set(InChunksOp::create(b, dropPlacements(input.get().getType()), input.get(), dim,
                                     size, group));
    ++group;
  });
}

struct BatchPass : impl::BatchPassBase<BatchPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!llvm::is_contained<StringRef>({"warn", "ignore", "error"}, StringRef(fallback))) {
      emitError(module.getLoc()) << "'fallback' is warn, ignore or error, not '" << fallback << "'";
      return signalPassFailure();
    }
    if (failed(requireCore(module)))
      return signalPassFailure();
    for (func::FuncOp function : getGlobalFunctions(module))
      keepBatchOfResults(function);
    markChunks(module);

    std::optional<DiagnosticSeverity> severity;
    if (fallback != "ignore")
      severity = fallback == "error" ? DiagnosticSeverity::Error : DiagnosticSeverity::Warning;
    FallbackReporter fallbacks(severity);
    bool anyFailed = false;
    RewritePatternSet patterns(&getContext());
    patterns.add<EliminateVmap>(&getContext(), fallbacks, anyFailed);
    patterns.add<EliminateEmptyVmap>(&getContext());
    walkAndApplyPatterns(module, std::move(patterns));
    if (anyFailed)
      signalPassFailure();
  }
};

} // namespace
} // namespace vmesh
