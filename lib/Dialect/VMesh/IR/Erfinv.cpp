//===- Erfinv.cpp - The inverse error function, as scalar code ------------===//

#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <array>
#include <cmath>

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

/// The highest power comes first.
static Real evaluate(ArrayRef<double> coefficients, Real at) {
  Real sum = at.of(coefficients.front());
  for (double coefficient : coefficients.drop_front())
    sum = sum.apply<math::FmaOp>(at, coefficient);
  return sum;
}

/// The coefficients are those of Giles, "Approximating the erfinv function" (2011).
static Real approximateInF32(Real x, Real w) {
  constexpr std::array kCentre = {2.81022636e-08,  3.43273939e-07, -3.5233877e-06,
                                  -4.39150654e-06, 0.00021858087,  -0.00125372503,
                                  -0.00417768164,  0.246640727,    1.50140941};
  constexpr std::array kTail = {-0.000200214257, 0.000100950558, 0.00134934322,
                                -0.00367342844,  0.00573950773,  -0.0076224613,
                                0.00943887047,   1.00167406,     2.83297682};
  return x * w.ifBelow(5, evaluate(kCentre, w - 2.5), evaluate(kTail, w.sqrt() - 3.0));
}

/// The same form, with Chebyshev fits for w up to 6.25, and for its root up to 4 and up to 6.125.
static Real approximateInF64(Real x, Real w) {
  constexpr std::array kCentre = {
      -3.5932028927020693e-22, 3.194015548136271e-21,   1.999259988861535e-20,
      -3.4734793888538036e-19, 6.075050702072414e-19,   1.5510787009902526e-17,
      -1.2215637192404172e-16, -3.94018812230432e-17,   6.521333511502239e-15,
      -4.0020031087558496e-14, -8.07192593899004e-14,   2.6305268312595183e-12,
      -1.2978805369932565e-11, -5.414303283919504e-11,  1.051223377050429e-09,
      -4.1126604371632185e-09, -2.907039127564132e-08,  4.23478816822246e-07,
      -1.3654691758785656e-06, -1.3882523393957483e-05, 0.00018673420801981186,
      -0.0007407025341546431,  -0.006033670871426851,   0.24015818242558834,
      1.6536545626831027};
  constexpr std::array kNear = {
      7.680200479077053e-09,  -1.5305397964152548e-08, -2.091453334773126e-08,
      1.3158663683192966e-07, -2.4549818963339823e-07, -2.761716223816241e-08,
      1.4815977874022539e-06, -3.985705945648173e-06,  2.93257845538535e-06,
      1.2465028224217455e-05, -4.732068066544697e-05,  6.828711739251955e-05,
      2.4031512865758357e-05, -0.0003550378137852452,  0.0009532893415794137,
      -0.0016882755354488555, 0.00249144209795696,     -0.0037512085082247342,
      0.005370914553555033,   1.0052589676941655,      3.0838856104922208};
  constexpr std::array kFar = {
      -1.4386446242363291e-11, 2.6048228659691358e-11,  7.826551524548171e-11,
      -3.7346007841372697e-10, 9.87011400656914e-10,    -2.449011385263865e-09,
      5.382653799987644e-09,   -1.0372598334526127e-08, 2.0345516823606276e-08,
      -5.2295574459178795e-08, 1.955868508334529e-07,   -8.872288603049178e-07,
      4.11535735939531e-06,    -1.8062951474179973e-05, 7.010167454796058e-05,
      -0.00019677853808005522, -0.0001773033612940883,  1.0102806778035616,
      4.913049587233785};
  Real root = w.sqrt();
  return x * w.ifBelow(6.25, evaluate(kCentre, w - 3.125),
                       w.ifBelow(16, evaluate(kNear, root - 3.25), evaluate(kFar, root - 5.0625)));
}

Value erfinv(Builder &b, Value argument) {
  Real signedX{&b, argument}, x = signedX.apply<math::AbsFOp>();
  Real w = ((x.of(1) - x) * (x + 1.0)).log() * -1.0;
  Real y = argument.getType().isF32() ? approximateInF32(x, w) : approximateInF64(x, w);
  return x.choose(arith::CmpFPredicate::OEQ, 1, x.of(INFINITY), y)
      .apply<math::CopySignOp>(signedX)
      .value;
}

} // namespace vmesh::scalar
