//===- ExpandMath.cpp - Math functions as vector code or libm calls -------===//
//
// In f32, exp, log, tanh and erf become upstream's polynomials, which work on whole vectors and
// give the same bits at every width. The other functions call libm for each lane: most through an
// LLVM intrinsic, and directly where LLVM has none, or MLIR would go through a formula that
// cancels.
//
//===----------------------------------------------------------------------===//

#include "CodeBuilder.h"

#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace vmesh::cpu {

static LogicalResult rewriteOps(ModuleOp module, RewritePatternSet patterns,
                                function_ref<bool(Operation *)> isChosen) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isChosen(op))
      ops.push_back(op);
  });
  return applyOpPatternsGreedily(ops, std::move(patterns),
                                 GreedyRewriteConfig()
                                     .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
                                     .enableFolding(false));
}

LogicalResult expandMath(ModuleOp module) {
  RewritePatternSet polynomials(module.getContext()), calls(module.getContext());
  populateMathPolynomialApproximationPatterns(polynomials, [](StringRef) { return true; });
  populateMathToLibmConversionPatterns(calls);
  if (failed(rewriteOps(module, std::move(polynomials), [](Operation *op) {
        return isa<math::ExpOp, math::LogOp, math::TanhOp, math::ErfOp>(op) &&
               getElementTypeOrSelf(op->getResult(0)).isF32();
      })))
    return failure();
  return rewriteOps(module, std::move(calls), [](Operation *op) {
    return isa<math::ExpM1Op, math::Log1pOp, math::ErfOp, math::ErfcOp>(op);
  });
}

} // namespace vmesh::cpu
