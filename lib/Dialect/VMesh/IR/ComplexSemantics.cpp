//===- ComplexSemantics.cpp - What the elementwise ops do to complex numbers ===//
//
// The formulas do not overflow or underflow before their results do, and the branch cuts lie along
// the negative reals, on the side that the sign of a zero gives. An infinite operand may give NaN.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"

#include <cmath>

namespace vmesh {

static Expr abs(Expr x) { return x.apply<AbsOp>(); }

static Expr withSignOf(Expr magnitude, Expr sign) { return magnitude.apply<CopySignOp>(sign); }

namespace {

/// `|z| = greater * sqrt(1 + ratio^2)`
struct Modulus {
  explicit Modulus(const ComplexExpr &z)
      : greater(max(abs(z.re), abs(z.im))), ratio(min(abs(z.re), abs(z.im)) / greater) {
    // An infinite part decides, even beside a NaN.
    greater = select(abs(z.re).equals(INFINITY) | abs(z.im).equals(INFINITY),
                     greater.scalar(INFINITY), greater);
    ratio = select(greater.equals(0) | greater.equals(INFINITY), ratio.scalar(0), ratio);
  }

  Expr get() const { return greater * (ratio * ratio + 1).apply<SqrtOp>(); }
  Expr getLog() const { return greater.apply<LogOp>() + (ratio * ratio).apply<Log1pOp>() * 0.5; }

  Expr greater, ratio;
};

} // namespace

/// Smith's method, which divides through by the greater part of the divisor.
static ComplexExpr divide(const ComplexExpr &x, const ComplexExpr &y) {
  Expr isWide = abs(y.re) >= abs(y.im);
  Expr greater = select(isWide, y.re, y.im), lesser = select(isWide, y.im, y.re);
  Expr ratio = select(greater.equals(0), greater.scalar(0), lesser / greater);
  Expr scale = greater + lesser * ratio;
  return {select(isWide, x.re + x.im * ratio, x.re * ratio + x.im) / scale,
          select(isWide, x.im - x.re * ratio, x.im * ratio - x.re) / scale};
}

/// Zero where `factor` is, even if `x` has overflowed.
static Expr scale(Expr x, Expr factor) { return select(factor.equals(0), factor, x * factor); }

static ComplexExpr exponential(const ComplexExpr &z) {
  Expr radius = z.re.apply<ExpOp>();
  return {radius * z.im.apply<CosOp>(), scale(radius, z.im.apply<SinOp>())};
}

static ComplexExpr logarithm(const ComplexExpr &z) {
  return {Modulus(z).getLog(), z.im.apply<Atan2Op>(z.re)};
}

/// cosh and sinh, by way of expm1 so that sinh keeps its digits near zero.
static std::pair<Expr, Expr> getHyperbolic(Expr x) {
  Expr grown = abs(x).apply<Expm1Op>(), shrunk = abs(x).apply<NegOp>().apply<Expm1Op>();
  return {(grown + shrunk) * 0.5 + 1, withSignOf((grown - shrunk) * 0.5, x)};
}

Value MulOp::computeOnParts(ArrayRef<ComplexExpr> x) { return (x[0] * x[1]).join(); }
Value DivOp::computeOnParts(ArrayRef<ComplexExpr> x) { return divide(x[0], x[1]).join(); }
Value AbsOp::computeOnParts(ArrayRef<ComplexExpr> x) { return Modulus(x[0]).get(); }
Value ExpOp::computeOnParts(ArrayRef<ComplexExpr> x) { return exponential(x[0]).join(); }
Value LogOp::computeOnParts(ArrayRef<ComplexExpr> x) { return logarithm(x[0]).join(); }

Value PowOp::computeOnParts(ArrayRef<ComplexExpr> x) {
  auto isZero = [](const ComplexExpr &z) { return z.re.equals(0) & z.im.equals(0); };
  auto [re, im] = exponential(x[1] * logarithm(x[0]));
  Expr isOne = isZero(x[1]);
  Expr isKnown = isOne | (isZero(x[0]) & x[1].re.compare(Predicate::Gt, 0));
  return ComplexExpr{select(isKnown, isOne.cast(re.element()), re),
                     select(isKnown, im.scalar(0), im)}
      .join();
}

Value SqrtOp::computeOnParts(ArrayRef<ComplexExpr> x) {
  auto [re, im] = x[0];
  Expr greater = (Modulus(x[0]).get() * 0.5 + abs(re) * 0.5).apply<SqrtOp>();
  Expr lesser = select(greater.equals(0), greater, abs(im) / (greater * 2));
  return ComplexExpr{select(re < 0, lesser, greater),
                     withSignOf(select(re < 0, greater, lesser), im)}
      .join();
}

Value SinOp::computeOnParts(ArrayRef<ComplexExpr> x) {
  auto [cosh, sinh] = getHyperbolic(x[0].im);
  return ComplexExpr{scale(cosh, x[0].re.apply<SinOp>()), sinh * x[0].re.apply<CosOp>()}.join();
}

Value CosOp::computeOnParts(ArrayRef<ComplexExpr> x) {
  auto [cosh, sinh] = getHyperbolic(x[0].im);
  return ComplexExpr{cosh * x[0].re.apply<CosOp>(),
                     scale(sinh, x[0].re.apply<SinOp>()).apply<NegOp>()}
      .join();
}

/// (tanh x + i tan y) / (1 + i tanh x tan y), in which nothing overflows.
Value TanhOp::computeOnParts(ArrayRef<ComplexExpr> x) {
  Expr hyperbolic = x[0].re.apply<TanhOp>(), circular = x[0].im.apply<TanOp>();
  return divide({hyperbolic, circular}, {hyperbolic.scalar(1), hyperbolic * circular}).join();
}

Value CompareOp::computeOnParts(ArrayRef<ComplexExpr> x) {
  Expr isEqual = x[0].re.equals(x[1].re) & x[0].im.equals(x[1].im);
  return getPredicate() == Predicate::Eq ? isEqual : isEqual.apply<NotOp>();
}

Value CastOp::computeOnParts(ArrayRef<ComplexExpr> x) {
  Type to = getPartType(getElementType(*this));
  Expr re = x[0].re.cast(to);
  if (isComplex(*this))
    return ComplexExpr{re, x[0].im.cast(to)}.join();
  return to.isInteger(1) ? re | x[0].im.cast(to) : re;
}

} // namespace vmesh
