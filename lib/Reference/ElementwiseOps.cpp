//===- ElementwiseOps.cpp - Ops that work on each element alone -----------===//

#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "Arithmetic.h"
#include "Elementwise.h"
#include "vmesh/Dialect/VMesh/IR/ComplexOps.h"

#include <numbers>

namespace vmesh::reference {

/// Like mapElements, in the wide type of the operands. A type that `compute` does not take is one
/// that the op's verifier refuses.
template <size_t N, typename Fn>
static void mapWideElements(Evaluator &eval, Operation *op, Fn compute) {
  eval.get(op->getOperand(0)).visitWideType([&]<typename T>(T) {
    if constexpr (N == 1 ? std::is_invocable_v<Fn, T> : std::is_invocable_v<Fn, T, T>)
      mapElements<T, N>(eval, op, compute);
  });
}

template <typename T>
concept Real = std::is_arithmetic_v<T>;
template <typename T>
concept Inexact = !std::is_integral_v<T>;

template <std::integral T>
static T floorDivide(T a, T b) {
  if constexpr (std::is_signed_v<T>) {
    // The least integer over -1 traps.
    if (b == -1)
      return negate(a);
    if (a % b != 0 && (a < 0) != (b < 0))
      return a / b - 1;
  }
  return a / b;
}

template <typename OpTy>
static LogicalResult evaluateDivision(Evaluator &eval, OpTy op) {
  bool dividesByZero = false;
  mapWideElements<2>(eval, op, [&]<std::integral T>(T a, T b) -> T {
    if (b == 0) {
      dividesByZero = true;
      return 0;
    }
    T quotient = floorDivide(a, b);
    return std::is_same_v<OpTy, FloorDivOp> ? quotient : subtract(a, multiply(quotient, b));
  });
  if (dividesByZero && !op.getUnchecked())
    return emitRunError(op) << "divides by zero";
  return success();
}

// A wide value is its element sign- or zero-extended, so a count from the element's width up to 63
// needs no case of its own. A negative count is a huge unsigned one.
static uint64_t shiftLeft(uint64_t a, uint64_t count) { return count < 64 ? a << count : 0; }

template <std::integral T>
static T shiftRight(T a, T count) {
  if (static_cast<uint64_t>(count) < 64)
    return a >> count;
  return std::cmp_less(a, 0) ? ~T{0} : 0;
}

template <typename T>
static bool holds(Predicate predicate, T a, T b) {
  // clang-format off
  switch (predicate) {
  case Predicate::Eq: return a == b;
  case Predicate::Ne: return a != b;
  case Predicate::Lt: return a < b;
  case Predicate::Le: return a <= b;
  case Predicate::Gt: return a > b;
  case Predicate::Ge: break;
  }
  // clang-format on
  return a >= b;
}

static bool holds(Predicate predicate, Complex a, Complex b) {
  return (a == b) == (predicate == Predicate::Eq);
}

template <typename T>
static T magnitude(T x) {
  if constexpr (kIsComplex<T>)
    return std::abs(x);
  else
    return std::signbit(x) ? negate(x) : x;
}

/// Anything to the power zero is one, which std::pow does not promise of complex numbers.
template <Inexact T>
static T power(T a, T b) {
  return b == T() ? T(1) : std::pow(a, b);
}

static void evaluate(Evaluator &eval, CompareOp op) {
  Predicate predicate = op.getPredicate();
  mapWideElements<2>(eval, op, [&](auto a, auto b) { return holds(predicate, a, b); });
}

static void evaluate(Evaluator &eval, NotOp op) {
  uint64_t flipped = getElementType(op.getInput()).isInteger(1) ? 1 : ~uint64_t{0};
  mapElements<uint64_t, 1>(eval, op, [&](uint64_t x) { return x ^ flipped; });
}

static void evaluate(Evaluator &eval, GeluOp op) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  bool approximate = op.getApproximate();
  mapElements<double, 1>(eval, op, [&](double x) {
    if (approximate)
      return x / 2 * (1 + std::tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x)));
    return x / 2 * std::erfc(-x / sqrt2);
  });
}

static void evaluate(Evaluator &eval, SelectOp op) {
  Tensor result = eval.get(op.getResult()), condition = eval.get(op.getCondition());
  Tensor onTrue = eval.get(op.getOnTrue()), onFalse = eval.get(op.getOnFalse());
  auto strides = [&](const Tensor &t) {
    return getTrailingStrides(t.getShape(), result.getNdim());
  };
  forEachPosition(
      result.getShape(),
      [&](int64_t i, int64_t inCondition, int64_t inTrue, int64_t inFalse) {
        if (condition.get<uint64_t>(inCondition))
          result.copy(i, onTrue, inTrue);
        else
          result.copy(i, onFalse, inFalse);
      },
      strides(condition), strides(onTrue), strides(onFalse));
}

/// Storing an element converts it.
static void evaluate(Evaluator &eval, CastOp op) {
  mapWideElements<1>(eval, op, [](auto x) { return x; });
}

template <typename OpTy, typename Fn>
static void addUnary(OpTable &table, Fn compute) {
  table.add<OpTy>([=](Evaluator &eval, OpTy op) { mapWideElements<1>(eval, op, compute); });
}

template <typename OpTy, typename Fn>
static void addBinary(OpTable &table, Fn compute) {
  table.add<OpTy>([=](Evaluator &eval, OpTy op) { mapWideElements<2>(eval, op, compute); });
}

/// For an op that computes in `T` whatever its element type.
template <typename OpTy, typename T = double, typename Fn>
static void addInType(OpTable &table, Fn compute) {
  constexpr size_t kArity = std::is_invocable_v<Fn, T> ? 1 : 2;
  std::conditional_t<kArity == 1, T (*)(T), T (*)(T, T)> function = compute;
  table.add<OpTy>([=](Evaluator &eval, OpTy op) { mapElements<T, kArity>(eval, op, function); });
}

void addElementwiseOps(OpTable &table) {
  addBinary<AddOp>(table, [](auto a, auto b) { return add(a, b); });
  addBinary<SubOp>(table, [](auto a, auto b) { return subtract(a, b); });
  addBinary<MulOp>(table, [](auto a, auto b) { return multiply(a, b); });
  addBinary<MaxOp>(table, []<Real T>(T a, T b) { return maximum(a, b); });
  addBinary<MinOp>(table, []<Real T>(T a, T b) { return minimum(a, b); });
  addUnary<NegOp>(table, [](auto x) { return negate(x); });
  addUnary<AbsOp>(table, [](auto x) { return magnitude(x); });
  addUnary<ReluOp>(table, []<Real T>(T x) { return maximum(x, T{0}); });

  addInType<AndOp, uint64_t>(table, [](uint64_t a, uint64_t b) { return a & b; });
  addInType<OrOp, uint64_t>(table, [](uint64_t a, uint64_t b) { return a | b; });
  addInType<XorOp, uint64_t>(table, [](uint64_t a, uint64_t b) { return a ^ b; });
  addInType<ShiftLeftOp, uint64_t>(table, shiftLeft);
  addBinary<ShiftRightOp>(table, []<std::integral T>(T a, T b) { return shiftRight(a, b); });
  table.add<FloorDivOp>(evaluateDivision<FloorDivOp>);
  table.add<RemainderOp>(evaluateDivision<RemainderOp>);

  addInType<ComplexOp, Complex>(table,
                                [](Complex a, Complex b) { return Complex(a.real(), b.real()); });
  addInType<RealOp, Complex>(table, [](Complex z) { return Complex(z.real()); });
  addInType<ImagOp, Complex>(table, [](Complex z) { return Complex(z.imag()); });
  addInType<ConjOp, Complex>(table, [](Complex z) { return std::conj(z); });
  addBinary<DivOp>(table, []<Inexact T>(T a, T b) { return a / b; });
  addBinary<PowOp>(table, []<Inexact T>(T a, T b) { return power(a, b); });
  addUnary<ExpOp>(table, [](Inexact auto x) { return std::exp(x); });
  addUnary<LogOp>(table, [](Inexact auto x) { return std::log(x); });
  addUnary<SqrtOp>(table, [](Inexact auto x) { return std::sqrt(x); });
  addUnary<SinOp>(table, [](Inexact auto x) { return std::sin(x); });
  addUnary<CosOp>(table, [](Inexact auto x) { return std::cos(x); });
  addUnary<TanhOp>(table, [](Inexact auto x) { return std::tanh(x); });

  addInType<Atan2Op>(table, [](double a, double b) { return std::atan2(a, b); });
  addInType<CopySignOp>(table, [](double a, double b) { return std::copysign(a, b); });
  addInType<FloorOp>(table, [](double x) { return std::floor(x); });
  addInType<CeilOp>(table, [](double x) { return std::ceil(x); });
  addInType<TruncOp>(table, [](double x) { return std::trunc(x); });
  addInType<RoundOp>(table, [](double x) { return std::nearbyint(x); });
  addInType<FmodOp>(table, [](double a, double b) { return std::fmod(a, b); });
  addInType<Exp2Op>(table, [](double x) { return std::exp2(x); });
  addInType<Log2Op>(table, [](double x) { return std::log2(x); });
  addInType<ErfcOp>(table, [](double x) { return std::erfc(x); });
  addInType<Expm1Op>(table, [](double x) { return std::expm1(x); });
  addInType<Log1pOp>(table, [](double x) { return std::log1p(x); });
  addInType<RsqrtOp>(table, [](double x) { return 1 / std::sqrt(x); });
  addInType<TanOp>(table, [](double x) { return std::tan(x); });
  addInType<SigmoidOp>(table, [](double x) { return 1 / (1 + std::exp(-x)); });
  addInType<ErfOp>(table, [](double x) { return std::erf(x); });
  addInType<ErfinvOp>(table, erfinv);

  table.add<CompareOp>(evaluate);
  table.add<NotOp>(evaluate);
  table.add<GeluOp>(evaluate);
  table.add<SelectOp>(evaluate);
  table.add<CastOp>(evaluate);
}

} // namespace vmesh::reference
