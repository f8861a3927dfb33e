//===- MathRules.cpp - The math dialect as vmesh ops ----------------------===//
//
// A function that vmesh lacks gets a formula that is good to a few units in the last place over its
// whole domain: none that cancels near zero, or overflows before its result does.
//
//===----------------------------------------------------------------------===//

#include "Importer.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <limits>
#include <numbers>

namespace vmesh::upstream {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Beside the square of a number above this, 1 is lost even in f64.
constexpr double kHuge = 0x1p28;

static Expr abs(Expr x) { return x.apply<AbsOp>(); }
static Expr exp(Expr x) { return x.apply<ExpOp>(); }
static Expr log(Expr x) { return x.apply<LogOp>(); }
static Expr log1p(Expr x) { return x.apply<Log1pOp>(); }
static Expr sqrt(Expr x) { return x.apply<SqrtOp>(); }

static Expr withSignOf(Expr x, Expr magnitude) { return magnitude.apply<CopySignOp>(x); }

static Expr roundAway(Expr x) {
  Expr size = abs(x), whole = size.apply<FloorOp>(), next = whole + 1;
  return withSignOf(x, select(size - whole >= 0.5, next, whole));
}

/// sqrt(1 - x^2)
static Expr getOtherLeg(Expr x) {
  Expr above = x + 1;
  return sqrt(above * (x.scalar(1) - x));
}

static Expr asin(Expr x) { return x.apply<Atan2Op>(getOtherLeg(x)); }
static Expr acos(Expr x) { return getOtherLeg(x).apply<Atan2Op>(x); }
static Expr atan(Expr x) { return x.apply<Atan2Op>(1); }

/// exp(x) / 2, which is finite a little further than exp(x) is.
static Expr halfExp(Expr x) {
  Expr root = exp(x * 0.5);
  return root * 0.5 * root;
}

static Expr sinh(Expr x) {
  Expr size = abs(x), grown = size.apply<Expm1Op>(), large = halfExp(size);
  Expr small = (grown + grown / (grown + 1)) * 0.5;
  return withSignOf(x, select(size < 20, small, large));
}

static Expr cosh(Expr x) {
  Expr half = halfExp(abs(x));
  return half + x.scalar(0.25) / half;
}

static Expr asinh(Expr x) {
  Expr size = abs(x), square = size * size, large = log(size) + std::numbers::ln2;
  Expr small = log1p(size + square / (sqrt(square + 1) + 1));
  return withSignOf(x, select(size < kHuge, small, large));
}

static Expr acosh(Expr x) {
  Expr excess = x - 1, root = sqrt(excess), large = log(x) + std::numbers::ln2;
  Expr small = log1p(excess + root * sqrt(x + 1));
  return select(x < kHuge, small, large);
}

static Expr atanh(Expr x) {
  Expr size = abs(x), twice = size * 2;
  return withSignOf(x, log1p(twice / (x.scalar(1) - size)) * 0.5);
}

/// One step of Newton's method makes up for 1/3 being rounded.
static Expr cbrt(Expr x) {
  Expr size = abs(x), guess = size.apply<PowOp>(1.0 / 3);
  Expr better = guess - (guess - size / (guess * guess)) / 3;
  return withSignOf(x, select(isNaN(better), guess, better));
}

/// Exact at the powers of ten, since programs round the result down to count digits.
static Expr commonLog(Expr x) {
  Expr result = log(x) * std::numbers::log10e;
  Expr whole = result.apply<RoundOp>();
  // A subnormal power has too few bits to tell it from its neighbours.
  Expr isNear = abs(whole) * (x.element().isF64() ? 0x1p-50 : 0x1p-21) >= abs(result - whole);
  // The power itself may be one unit off.
  Expr isPower =
      x * (x.element().isF64() ? 0x1p-52 : 0) >= abs(x.scalar(10).apply<PowOp>(whole) - x);
  return select(isPower & isNear, whole, result);
}

/// f16 and bf16 are rounded once, at the end.
template <Expr (*formula)(Expr)>
static Imported byFormula(Importer &, Operation *, ArrayRef<Expr> x) {
  return Exprs{formula(x[0].widen()).cast(x[0].element())};
}

template <typename Op>
static Imported sameAs(Importer &, Operation *, ArrayRef<Expr> x) {
  return Exprs{Expr::create(Op::getOperationName(), x, x[0].element())};
}

static Imported importClamp(Importer &, math::ClampFOp, ArrayRef<Expr> x) {
  return Exprs{max(min(x[0], x[2]), x[1])};
}

static Imported importSinCos(Importer &, math::SincosOp, ArrayRef<Expr> x) {
  return Exprs{x[0].apply<SinOp>(), x[0].apply<CosOp>()};
}

/// The product of two narrower floats is exact in f64.
static Imported importFma(Importer &importer, math::FmaOp op, ArrayRef<Expr> x) {
  Type wide = importer.getBuilder().getF64Type();
  if (x[0].element() == wide)
    return op.emitOpError() << "cannot be imported for f64; write arith.mulf and arith.addf, "
                               "which round twice";
  Expr lhs = x[0].cast(wide), product = lhs * x[1].cast(wide);
  return Exprs{(product + x[2].cast(wide)).cast(x[0].element())};
}

/// In f32 a large exponent would lose its parity, and with it the sign of the result.
static Imported importPowI(Importer &importer, math::FPowIOp, ArrayRef<Expr> x) {
  Type wide = importer.getBuilder().getF64Type();
  Expr base = x[0].cast(wide);
  return Exprs{base.apply<PowOp>(asSigned(x[1]).cast(wide)).cast(x[0].element())};
}

static Expr isInfinite(Expr x) { return abs(x).equals(kInfinity); }
static Expr isFinite(Expr x) { return abs(x) < kInfinity; }

static Expr isNormal(Expr x) {
  APFloat least = APFloat::getSmallestNormalized(cast<FloatType>(x.element()).getFloatSemantics());
  Expr finite = isFinite(x);
  return finite & (abs(x) >= least.convertToDouble());
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

static Expr absolute(Expr bits) { return wrap(abs(asSigned(bits)), bits.element()); }

/// Adds up neighbouring fields of 1, 2, 4... bits.
static Expr countOnes(Expr bits) {
  Expr counts = asUnsigned(bits);
  unsigned width = counts.element().getIntOrFloatBitWidth();
  for (unsigned field = 1; field < width; field *= 2) {
    uint64_t mask = APInt::getSplat(width, APInt::getLowBitsSet(2 * field, field)).getZExtValue();
    Expr lower = counts & mask;
    counts = lower + (counts.apply<ShiftRightOp>(field) & mask);
  }
  return wrap(counts, bits.element());
}

static Expr countLeadingZeros(Expr bits) {
  Expr smeared = asUnsigned(bits);
  for (unsigned shift = 1; shift < bits.element().getIntOrFloatBitWidth(); shift *= 2)
    smeared = smeared | smeared.apply<ShiftRightOp>(shift);
  return countOnes(wrap(smeared.apply<NotOp>(), bits.element()));
}

static Expr countTrailingZeros(Expr bits) {
  Expr number = asSigned(bits), inverse = number.apply<NotOp>();
  return countOnes(wrap(inverse & (number - 1), bits.element()));
}

template <Expr (*function)(Expr)>
static Imported exactly(Importer &, Operation *, ArrayRef<Expr> x) {
  return Exprs{function(x[0])};
}

void addMathRules(RuleTable &rules) {
  rules.addDefault("math", refuse("compute it in a vmesh.custom_call"));
  rules.add<math::ErfcOp>(sameAs<ErfcOp>);
  rules.add<math::IPowIOp>(refuse("multiply with arith.muli, or use math.fpowi"));

  rules.add<math::AbsFOp>(sameAs<AbsOp>);
  rules.add<math::CopySignOp>(sameAs<CopySignOp>);
  rules.add<math::Atan2Op>(sameAs<Atan2Op>);
  rules.add<math::CeilOp>(sameAs<CeilOp>);
  rules.add<math::CosOp>(sameAs<CosOp>);
  rules.add<math::ErfOp>(sameAs<ErfOp>);
  rules.add<math::ExpOp>(sameAs<ExpOp>);
  rules.add<math::ExpM1Op>(sameAs<Expm1Op>);
  rules.add<math::FloorOp>(sameAs<FloorOp>);
  rules.add<math::LogOp>(sameAs<LogOp>);
  rules.add<math::Log1pOp>(sameAs<Log1pOp>);
  rules.add<math::PowFOp>(sameAs<PowOp>);
  rules.add<math::RoundEvenOp>(sameAs<RoundOp>);
  rules.add<math::RsqrtOp>(sameAs<RsqrtOp>);
  rules.add<math::SinOp>(sameAs<SinOp>);
  rules.add<math::SqrtOp>(sameAs<SqrtOp>);
  rules.add<math::TanOp>(sameAs<TanOp>);
  rules.add<math::TanhOp>(sameAs<TanhOp>);

  rules.add<math::AcosOp>(byFormula<acos>);
  rules.add<math::AcoshOp>(byFormula<acosh>);
  rules.add<math::AsinOp>(byFormula<asin>);
  rules.add<math::AsinhOp>(byFormula<asinh>);
  rules.add<math::AtanOp>(byFormula<atan>);
  rules.add<math::AtanhOp>(byFormula<atanh>);
  rules.add<math::CbrtOp>(byFormula<cbrt>);
  rules.add<math::CoshOp>(byFormula<cosh>);
  rules.add<math::Exp2Op>(sameAs<Exp2Op>);
  rules.add<math::Log10Op>(byFormula<commonLog>);
  rules.add<math::Log2Op>(sameAs<Log2Op>);
  rules.add<math::RoundOp>(byFormula<roundAway>);
  rules.add<math::SinhOp>(byFormula<sinh>);
  rules.add<math::TruncOp>(sameAs<TruncOp>);
  rules.add(importClamp);
  rules.add(importFma);
  rules.add(importPowI);
  rules.add(importSinCos);

  rules.add<math::IsFiniteOp>(exactly<isFinite>);
  rules.add<math::IsInfOp>(exactly<isInfinite>);
  rules.add<math::IsNaNOp>(exactly<isNaN>);
  rules.add<math::IsNormalOp>(exactly<isNormal>);
  rules.add<math::AbsIOp>(exactly<absolute>);
  rules.add<math::CountLeadingZerosOp>(exactly<countLeadingZeros>);
  rules.add<math::CountTrailingZerosOp>(exactly<countTrailingZeros>);
  rules.add<math::CtPopOp>(exactly<countOnes>);
}

} // namespace vmesh::upstream
