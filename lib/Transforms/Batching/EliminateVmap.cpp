//===- EliminateVmap.cpp - Replace each vmap with ops on the batch --------===//
//
// Before: any module that verifies.
// After:  no vmap is left.
//
// One pattern rewrites a vmap that holds no other, so nests go innermost first. It takes the ops of
// the region in order. An op with no batched operand moves out as it is. Any other is rebuilt with
// one more factor, the batch, as dim 0; its signature says which operands must be broadcast for
// that. An op that cannot take a factor goes into a batch_loop.
//
//===----------------------------------------------------------------------===//

#include "KeepBatch.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Decompose/Decompose.h"

#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace vmesh {

#define GEN_PASS_DEF_ELIMINATEVMAPPASS
#include "vmesh/Passes.h.inc"

namespace {

/// Tells the user of each place where batching falls back to a loop, once.
class FallbackReporter {
public:
  explicit FallbackReporter(std::optional<DiagnosticSeverity> severity) : severity(severity) {}

  LogicalResult report(Operation *op) {
    if (!severity || !reported.insert(op->getLoc()).second)
      return success();
    bool isError = severity == DiagnosticSeverity::Error;
    InFlightDiagnostic diag = isError ? emitError(op->getLoc()) : emitWarning(op->getLoc());
    diag << "vmap cannot batch ";
    if (Attribute callee = op->getAttr("callee"))
      diag << callee;
    else
      diag << "'" << op->getName() << "'";
    diag << ", so a fallback runs it once for each example, which is slow";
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
  Batcher(Builder &b, int64_t size, FallbackReporter &fallbacks)
      : b(b), size(size), fallbacks(fallbacks) {}

  /// Says that `batched`, with the batch as dim 0, holds `example` for every example.
  void setBatched(Value example, Value batched) { batches[example] = batched; }
  void setShared(Value example, Value outer) { shared.map(example, outer); }

  Value getBatched(Value example) {
    if (Value batched = batches.lookup(example))
      return batched;
    return Expr(b, shared.lookupOrDefault(example)).broadcastTo(addBatchDim(example).getShape());
  }

  LogicalResult batch(Operation *op) {
    b.setLoc(op->getLoc());
    if (llvm::none_of(op->getOperands(), [&](Value v) { return batches.contains(v); })) {
      b.clone(*op, shared);
      return success();
    }
    auto batchable = dyn_cast<SignatureOpInterface>(op);
    if (!batchable)
      return op->emitOpError() << "has no signature, so it cannot stand in a vmap";
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      if (getNdim(value) >= kMaxNdim)
        return op->emitOpError() << "would have a tensor of rank over " << kMaxNdim
                                 << " once it is batched";

    Signature signature = batchable.getSignature();
    Batch batch{{b, {}, {}}, size, {}};
    for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
      bool mayLack = signature.opaque || llvm::is_contained(signature.mayLackFactors, index);
      batch.isBatched.push_back(batches.contains(operand) || !mayLack);
      batch.operands.push_back(batch.isBatched.back() ? getBatched(operand)
                                                      : shared.lookupOrDefault(operand));
    }
    for (Value result : op->getResults())
      batch.resultTypes.push_back(addBatchDim(result));

    if (signature.opaque && failed(fallbacks.report(op)))
      return failure();
    SmallVector<Value> results = signature.opaque
                                     ? SmallVector<Value>(BatchLoopOp::wrap(op, batch).getResults())
                                     : batchable.rebuild(batch);
    for (auto [example, batched] : llvm::zip_equal(op->getResults(), results))
      setBatched(example, batched);
    return success();
  }

private:
  RankedTensorType addBatchDim(Value example) const {
    return RankedTensorType::Builder(dropPlacements(example.getType())).insertDim(size, 0);
  }

  Builder &b;
  int64_t size;
  FallbackReporter &fallbacks;
  DenseMap<Value, Value> batches;
  IRMapping shared;
};

class EliminateVmap : public OpRewritePattern<VmapOp> {
public:
  EliminateVmap(MLIRContext *context, FallbackReporter &fallbacks, bool &anyFailed)
      : OpRewritePattern(context), fallbacks(fallbacks), anyFailed(anyFailed) {}

  LogicalResult matchAndRewrite(VmapOp vmap, PatternRewriter &rewriter) const override {
    if (anyFailed || vmap.getBatchSize() == 0)
      return failure();
    Builder b(vmap.getLoc(), rewriter);
    Batcher batcher(b, vmap.getBatchSize(), fallbacks);
    Block &body = *vmap.getBody();
    for (auto [example, input, dim] :
         llvm::zip_equal(body.getArguments(), vmap.getInputs(), vmap.getInDims())) {
      if (dim == kNoDim)
        batcher.setShared(example, input);
      else
        batcher.setBatched(example, Expr(b, input).moveDim(dim, 0));
    }
    for (Operation &op : body.without_terminator()) {
      anyFailed = failed(batcher.batch(&op));
      if (anyFailed)
        return failure();
    }

    b.setLoc(vmap.getLoc());
    SmallVector<Value> results;
    for (auto [example, dim, type] : llvm::zip_equal(body.getTerminator()->getOperands(),
                                                     vmap.getOutDims(), vmap.getResultTypes()))
      results.push_back(Expr(b, batcher.getBatched(example)).moveDim(0, dim).withType(type));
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

struct EliminateVmapPass : impl::EliminateVmapPassBase<EliminateVmapPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!llvm::is_contained<StringRef>({"warn", "ignore", "error"}, StringRef(fallback))) {
      emitError(module.getLoc()) << "'fallback' is warn, ignore or error, not '" << fallback << "'";
      return signalPassFailure();
    }
    if (failed(decomposeProgram(module)))
      return signalPassFailure();
    for (func::FuncOp function : getGlobalFunctions(module))
      keepBatchOfResults(function);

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
