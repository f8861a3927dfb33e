//===- ElementwiseOps.cpp - Ops that work on each element alone -----------===//

#include "Arithmetic.h"
#include "Elementwise.h"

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
  addBinary<MaxOp>(table, [](auto a, auto b) { return maximum(a, b); });
  addBinary<MinOp>(table, [](auto a, auto b) { return minimum(a, b); });
  addUnary<NegOp>(table, [](auto x) { return negate(x); });
  addUnary<AbsOp>(table, [](auto x) { return std::signbit(x) ? negate(x) : x; });
  addUnary<ReluOp>(table, []<typename T>(T x) { return maximum(x, T{0}); });

  addInType<AndOp, uint64_t>(table, [](uint64_t a, uint64_t b) { return a & b; });
  addInType<OrOp, uint64_t>(table, [](uint64_t a, uint64_t b) { return a | b; });
  addInType<XorOp, uint64_t>(table, [](uint64_t a, uint64_t b) { return a ^ b; });
  addInType<ShiftLeftOp, uint64_t>(table, shiftLeft);
  addBinary<ShiftRightOp>(table, []<std::integral T>(T a, T b) { return shiftRight(a, b); });
  table.add<FloorDivOp>(evaluateDivision<FloorDivOp>);
  table.add<RemainderOp>(evaluateDivision<RemainderOp>);

  addInType<DivOp>(table, [](double a, double b) { return a / b; });
  addInType<PowOp>(table, [](double a, double b) { return std::pow(a, b); });
  addInType<Atan2Op>(table, [](double a, double b) { return std::atan2(a, b); });
  addInType<FloorOp>(table, [](double x) { return std::floor(x); });
  addInType<CeilOp>(table, [](double x) { return std::ceil(x); });
  addInType<RoundOp>(table, [](double x) { return std::nearbyint(x); });
  addInType<ExpOp>(table, [](double x) { return std::exp(x); });
  addInType<Expm1Op>(table, [](double x) { return std::expm1(x); });
  addInType<LogOp>(table, [](double x) { return std::log(x); });
  addInType<Log1pOp>(table, [](double x) { return std::log1p(x); });
  addInType<SqrtOp>(table, [](double x) { return std::sqrt(x); });
  addInType<RsqrtOp>(table, [](double x) { return 1 / std::sqrt(x); });
  addInType<SinOp>(table, [](double x) { return std::sin(x); });
  addInType<CosOp>(table, [](double x) { return std::cos(x); });
  addInType<TanOp>(table, [](double x) { return std::tan(x); });
  addInType<TanhOp>(table, [](double x) { return std::tanh(x); });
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
