//===- Erfinv.cpp - The inverse error function, as scalar code ------------===//

#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <array>
#include <cmath>
#include <numbers>

namespace vmesh::scalar {
namespace {

/// A float in the IR, with operators, so that the formulas below can be read.
struct Real {
  Builder *b;
  Value value;

  Real of(double number) const { return {b, real(*b, value.getType(), number)}; }
  Real of(Real other) const { return other; }
  template <typename Op, typename... Rest>
  Real apply(Rest... rest) const {
    return {b, Op::create(*b, value, of(rest).value...)};
  }
  Real operator+(auto other) const { return apply<arith::AddFOp>(other); }
  Real operator-(auto other) const { return apply<arith::SubFOp>(other); }
  Real operator*(auto other) const { return apply<arith::MulFOp>(other); }
  Real operator/(auto other) const { return apply<arith::DivFOp>(other); }
  Real log() const { return apply<math::LogOp>(); }
  Real sqrt() const { return apply<math::SqrtOp>(); }

  Real choose(arith::CmpFPredicate predicate, double limit, Real ifTrue, Real ifFalse) const {
    Value holds = arith::CmpFOp::create(*b, predicate, value, of(limit).value);
    return {b, arith::SelectOp::create(*b, holds, ifTrue.value, ifFalse.value)};
  }
  Real ifBelow(double limit, Real ifTrue, Real ifFalse) const {
    return choose(arith::CmpFPredicate::OLT, limit, ifTrue, ifFalse);
  }
};

} // namespace

/// The coefficients are those of Giles, "Approximating the erfinv function" (2011).
static Real approximateInF32(Real x, Real w) {
  constexpr std::array kCentre = {2.81022636e-08,  3.43273939e-07, -3.5233877e-06,
                                  -4.39150654e-06, 0.00021858087,  -0.00125372503,
                                  -0.00417768164,  0.246640727,    1.50140941};
  constexpr std::array kTail = {-0.000200214257, 0.000100950558, 0.00134934322,
                                -0.00367342844,  0.00573950773,  -0.0076224613,
                                0.00943887047,   1.00167406,     2.83297682};
  auto evaluate = [](ArrayRef<double> coefficients, Real at) {
    Real sum = at.of(coefficients.front());
    for (double coefficient : coefficients.drop_front())
      sum = sum.apply<math::FmaOp>(at, coefficient);
    return sum;
  };
  return x * w.ifBelow(5, evaluate(kCentre, w - 2.5), evaluate(kTail, w.sqrt() - 3.0));
}

/// Newton's method from Winitzki's estimate, which is good to three digits. In the tail it works on
/// log(erfc), where erf has run out of bits.
static Real solveInF64(Real x, Real w) {
  constexpr double kShape = 0.147;
  constexpr int kSteps = 4;
  Real centre = w * -0.5 + 2 / (std::numbers::pi * kShape);
  Real estimate = ((centre * centre + w / kShape).sqrt() - centre).sqrt();
  Real y = x.ifBelow(0.25, x / (2 * std::numbers::inv_sqrtpi), estimate);
  for (int step = 0; step < kSteps; ++step) {
    Real slope = (y * y * -1.0).apply<math::ExpOp>() * (2 * std::numbers::inv_sqrtpi);
    Real erfc = y.apply<math::ErfcOp>();
    y = y + x.ifBelow(0.5, x - y.apply<math::ErfOp>(), (erfc / (x.of(1) - x)).log() * erfc) / slope;
  }
  return y;
}

Value erfinv(Builder &b, Value argument) {
  Real signedX{&b, argument}, x = signedX.apply<math::AbsFOp>();
  Real w = ((x.of(1) - x) * (x + 1.0)).log() * -1.0;
  Real y = argument.getType().isF32() ? approximateInF32(x, w) : solveInF64(x, w);
  return x.choose(arith::CmpFPredicate::OEQ, 1, x.of(INFINITY), y)
      .apply<math::CopySignOp>(signedX)
      .value;
}

} // namespace vmesh::scalar
