//===- ExpandMath.cpp - Math functions as vector code or libm calls -------===//
//
// In f32, exp, log, tanh and erf become upstream's polynomials, which work on whole vectors and
// give the same bits at every width. The other functions call libm for each lane: most through an
// LLVM intrinsic, and directly where LLVM has none, or MLIR would go through a formula that
// cancels.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <numbers>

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

/// Upstream's polynomial takes every subnormal for the least normal number, so they are scaled up.
static void rescaleSubnormals(math::LogOp log) {
  Type type = log.getType();
  if (!getElementTypeOrSelf(type).isF32())
    return;
  constexpr int kShift = std::numeric_limits<float>::digits;
  Builder b(log.getLoc(), log);
  Value x = log.getOperand();
  Value isTiny = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, x,
                                       scalar::real(b, type, std::numeric_limits<float>::min()));
  auto choose = [&](double ifTiny, double otherwise) -> Value {
    return arith::SelectOp::create(b, isTiny, scalar::real(b, type, ifTiny),
                                   scalar::real(b, type, otherwise));
  };
  Value scaled = math::LogOp::create(b, arith::MulFOp::create(b, x, choose(1 << kShift, 1)));
  log.replaceAllUsesWith(
      arith::SubFOp::create(b, scaled, choose(kShift * std::numbers::ln2, 0)).getResult());
  log.erase();
}

LogicalResult expandMath(ModuleOp module) {
  module.walk(rescaleSubnormals);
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
