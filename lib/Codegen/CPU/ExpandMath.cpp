//===- ExpandMath.cpp - Math functions as vector code or libm calls -------===//
//
// exp and exp2, and in f32 log, tanh and erf, become polynomials, which need no call and give the
// same bits at every width. The last three are upstream's. The other functions call libmvec.
// Without that they call libm for each lane: most through an LLVM intrinsic, and directly where
// LLVM has none, or MLIR would go through a formula that cancels.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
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

/// Upstream's polynomial gives 0 for -0.
static void keepSignOfZero(math::ErfOp erf) {
  Builder b(erf.getLoc(), erf->getBlock(), std::next(erf->getIterator()));
  auto withSign = math::CopySignOp::create(b, erf, erf.getOperand());
  erf.getResult().replaceAllUsesExcept(withSign, withSign);
}

/// A scalar, or a vector as long as `like`.
static Type withElement(Type like, Type element) {
  auto vector = dyn_cast<VectorType>(like);
  return vector ? vector.clone(element) : element;
}

namespace {

struct ExpFormat {
  /// Below the first the result rounds to zero, and above the second to infinity.
  double least, greatest;
  /// The first part of ln 2 is so short that its product with n is exact.
  double shortLn2, restOfLn2;
  int fractionBits, bias;
  /// (exp(r) - 1 - r) / r^2, fitted on |r| <= ln 2 / 2. The highest power comes first.
  SmallVector<double> coefficients;
};

} // namespace

static ExpFormat getExpFormat(Type element) {
  if (element.isF32())
    return {-104,
            89,
            0x1.63p-1,
            std::numbers::ln2 - 0x1.63p-1,
            23,
            127,
            {1.982646063e-04, 1.394613413e-03, 8.333430625e-03, 4.166626930e-02, 1.666666567e-01,
             5.000000000e-01}};
  return {-746,
          710,
          0x1.62e42ffp-1,
          -4.2009150726810846e-11,
          52,
          1023,
          {2.5100472505694996e-08, 2.7620201591031547e-07, 2.7557268276905696e-06,
           2.4801521057868204e-05, 0.00019841269863171557, 0.0013888888917367081,
           0.008333333333330039, 0.041666666666623824, 0.16666666666666669, 0.5000000000000001}};
}

/// exp(x) = 2^n exp(r), with r = x - n ln 2 near zero. Upstream's has no subnormal results, since
/// it needs 2^n as one float. Here that is two, and only the last product rounds.
template <typename Op>
static void expandExp(Op exp) {
  constexpr bool kIsOfTwo = std::is_same_v<Op, math::Exp2Op>;
  Type type = exp.getType(), element = getElementTypeOrSelf(type);
  if (!element.isF32() && !element.isF64())
    return;
  ExpFormat format = getExpFormat(element);
  for (double *limit : {&format.least, &format.greatest})
    *limit *= kIsOfTwo ? std::numbers::log2e : 1;
  // A sum with this is rounded to a whole number, which stands in its lowest bits.
  double rounder = std::ldexp(1.5, format.fractionBits) + 2 * format.bias;

  Builder b(exp.getLoc(), exp);
  Type bits = withElement(type, b.getIntegerType(element.getIntOrFloatBitWidth()));
  auto real = [&](double number) { return scalar::real(b, type, number); };
  auto integer = [&](int number) { return scalar::integer(b, bits, number); };
  auto fma = [&](Value x, Value y, Value z) -> Value { return math::FmaOp::create(b, x, y, z); };
  auto holds = [&](arith::CmpFPredicate predicate, Value x, double limit) -> Value {
    return arith::CmpFOp::create(b, predicate, x, real(limit));
  };
  Value x = exp.getOperand();
  for (auto [predicate, limit] : {std::pair(arith::CmpFPredicate::OGT, format.greatest),
                                  std::pair(arith::CmpFPredicate::OLT, format.least)})
    x = arith::SelectOp::create(b, holds(predicate, x, limit), real(limit), x);

  Value shifted = fma(x, real(kIsOfTwo ? 1 : std::numbers::log2e), real(rounder));
  Value n = arith::SubFOp::create(b, shifted, real(rounder));
  Value r = kIsOfTwo
                ? arith::MulFOp::create(b, arith::SubFOp::create(b, x, n), real(std::numbers::ln2))
                : fma(n, real(-format.restOfLn2), fma(n, real(-format.shortLn2), x));
  Value y = real(format.coefficients.front());
  for (double coefficient : llvm::drop_begin(format.coefficients))
    y = fma(y, r, real(coefficient));
  y = fma(y, arith::MulFOp::create(b, r, r), r);

  // Shifting an exponent into place drops the rounder's own bits.
  auto getPower = [&](Value exponent) -> Value {
    return arith::BitcastOp::create(
        b, type, arith::ShLIOp::create(b, exponent, integer(format.fractionBits)));
  };
  Value both = arith::BitcastOp::create(b, bits, shifted);
  Value half = arith::ShRUIOp::create(b, both, integer(1));
  Value first = getPower(half), second = getPower(arith::SubIOp::create(b, both, half));
  // A product that underflows is slow on some chips, so a masked score is multiplied by zero.
  second = arith::SelectOp::create(
      b, holds(arith::CmpFPredicate::OLT, exp.getOperand(), format.least), real(0), second);
  exp.replaceAllUsesWith(arith::MulFOp::create(b, fma(y, first, first), second).getResult());
  exp.erase();
}

/// A whole quotient that fits in a float's digits leaves a remainder that one multiply-add gives
/// exactly. It may have been rounded up to one too many. Only a vector with a greater one calls
/// libm.
static void expandRemainder(arith::RemFOp op) {
  auto type = dyn_cast<VectorType>(op.getType());
  if (!type)
    return;
  using enum arith::CmpFPredicate;
  CodeBuilder b(op.getLoc(), op);
  Value x = math::AbsFOp::create(b, op.getLhs()), y = math::AbsFOp::create(b, op.getRhs());
  Value quotient = math::TruncOp::create(b, arith::DivFOp::create(b, x, y));
  int digits = static_cast<int>(cast<FloatType>(type.getElementType()).getFPMantissaWidth());
  Value isLarge =
      arith::CmpFOp::create(b, OGE, quotient, scalar::real(b, type, std::ldexp(1, digits - 1)));
  Value result = b.choose(
      vector::ReductionOp::create(b, vector::CombiningKind::OR, isLarge),
      [&] {
        return b.fold(b.index(0), b.index(type.getNumElements()), 1, x,
                      [&](Value lane, ValueRange done) -> SmallVector<Value> {
                        Value one =
                            arith::RemFOp::create(b, LLVM::ExtractElementOp::create(b, x, lane),
                                                  LLVM::ExtractElementOp::create(b, y, lane));
                        return {LLVM::InsertElementOp::create(b, done[0], one, lane)};
                      })[0];
      },
      [&] {
        Value rest = math::FmaOp::create(b, arith::NegFOp::create(b, quotient), y, x);
        rest = arith::SelectOp::create(
            b, arith::CmpFOp::create(b, OLT, rest, scalar::real(b, type, 0)),
            arith::AddFOp::create(b, rest, y), rest);
        return arith::SelectOp::create(b, arith::CmpFOp::create(b, OLT, x, y), x, rest);
      });
  op.replaceAllUsesWith(math::CopySignOp::create(b, result, op.getLhs()).getResult());
  op.erase();
}

/// Rounds to nearest even. Upstream's expansion makes every NaN positive.
static void expandRoundingToBf16(arith::TruncFOp op) {
  Type type = op.getIn().getType();
  if (!getElementTypeOrSelf(type).isF32() || !getElementTypeOrSelf(op.getType()).isBF16())
    return;
  constexpr int kDroppedBits = 16, kBelowHalf = 0x7fff, kQuiet = 0x400000;
  Builder b(op.getLoc(), op);
  Type wide = withElement(type, b.getI32Type());
  auto integer = [&](int number) { return scalar::integer(b, wide, number); };
  auto drop = [&](Value x) { return arith::ShRUIOp::create(b, x, integer(kDroppedBits)); };
  Value bits = arith::BitcastOp::create(b, wide, op.getIn());
  Value isOdd = arith::AndIOp::create(b, drop(bits), integer(1));
  Value rounded = arith::SelectOp::create(
      b, arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, op.getIn(), op.getIn()),
      arith::OrIOp::create(b, bits, integer(kQuiet)),
      arith::AddIOp::create(b, bits, arith::AddIOp::create(b, isOdd, integer(kBelowHalf))));
  Value narrow = arith::TruncIOp::create(b, withElement(type, b.getI16Type()), drop(rounded));
  op.replaceAllUsesWith(arith::BitcastOp::create(b, op.getType(), narrow).getResult());
  op.erase();
}

LogicalResult expandMath(ModuleOp module, int64_t mathBits) {
  module.walk(expandRoundingToBf16);
  module.walk(expandExp<math::ExpOp>);
  module.walk(expandExp<math::Exp2Op>);
  module.walk(keepSignOfZero);
  module.walk(expandRemainder);
  module.walk(rescaleSubnormals);
  RewritePatternSet polynomials(module.getContext()), calls(module.getContext());
  populateMathPolynomialApproximationPatterns(polynomials, [](StringRef) { return true; });
  populateMathToLibmConversionPatterns(calls);
  if (failed(rewriteOps(module, std::move(polynomials), [](Operation *op) {
        return isa<math::LogOp, math::TanhOp, math::ErfOp>(op) &&
               getElementTypeOrSelf(op->getResult(0)).isF32();
      })))
    return failure();
  if (mathBits)
    callVectorMath(module, mathBits);
  return rewriteOps(module, std::move(calls), [](Operation *op) {
    return isa<math::ExpM1Op, math::Log1pOp, math::ErfOp, math::ErfcOp>(op);
  });
}

} // namespace vmesh::cpu
