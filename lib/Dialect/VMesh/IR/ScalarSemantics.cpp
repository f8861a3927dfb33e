//===- ScalarSemantics.cpp - The scalar code that is too long for ElementwiseOps.td ===//
//
// No input may give poison or a trap: kernels also run on padding, which holds arbitrary bits.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

namespace vmesh {

using arith::CmpFPredicate;
using arith::CmpIPredicate;

static bool isUnsigned(Operation *op) {
  return scalar::isUnsigned(getElementType(op->getOperand(0)));
}
static Value like(Builder &b, Value x, double number) {
  return x.getType().isFloat() ? scalar::real(b, x.getType(), number)
                               : scalar::integer(b, x.getType(), static_cast<int64_t>(number));
}
static Value add(Builder &b, Value x, Value y) { return arith::AddFOp::create(b, x, y); }
static Value mul(Builder &b, Value x, Value y) { return arith::MulFOp::create(b, x, y); }
static Value reciprocal(Builder &b, Value x) { return arith::DivFOp::create(b, like(b, x, 1), x); }

template <typename FloatOp, typename IntegerOp, typename... Values>
static Value createByType(Builder &b, Value x, Values... rest) {
  if (x.getType().isFloat())
    return FloatOp::create(b, x, rest...);
  return IntegerOp::create(b, x, rest...);
}

Value SubOp::computeScalar(Builder &b, ValueRange x) {
  return createByType<arith::SubFOp, arith::SubIOp>(b, x[0], x[1]);
}

Value NegOp::computeScalar(Builder &b, ValueRange x) {
  if (x[0].getType().isFloat())
    return arith::NegFOp::create(b, x[0]);
  return arith::SubIOp::create(b, like(b, x[0], 0), x[0]);
}

Value AbsOp::computeScalar(Builder &b, ValueRange x) {
  return isUnsigned(*this) ? x[0] : createByType<math::AbsFOp, math::AbsIOp>(b, x[0]);
}

Value NotOp::computeScalar(Builder &b, ValueRange x) {
  return arith::XOrIOp::create(b, x[0], like(b, x[0], -1));
}

Value ReluOp::computeScalar(Builder &b, ValueRange x) {
  return scalar::combine(b, Combiner::Max, isUnsigned(*this), x[0], like(b, x[0], 0));
}

/// Shifts by `count`, or gives zero if that is not less than the width.
template <typename ShiftOp>
static Value shiftOrClear(Builder &b, Value value, Value count) {
  Value width = like(b, count, count.getType().getIntOrFloatBitWidth());
  return arith::SelectOp::create(b, arith::CmpIOp::create(b, CmpIPredicate::ult, count, width),
                                 ShiftOp::create(b, value, count), like(b, value, 0));
}

Value ShiftLeftOp::computeScalar(Builder &b, ValueRange x) {
  return shiftOrClear<arith::ShLIOp>(b, x[0], x[1]);
}

Value ShiftRightOp::computeScalar(Builder &b, ValueRange x) {
  if (isUnsigned(*this))
    return shiftOrClear<arith::ShRUIOp>(b, x[0], x[1]);
  Value most = like(b, x[1], x[1].getType().getIntOrFloatBitWidth() - 1);
  return arith::ShRSIOp::create(b, x[0], arith::MinUIOp::create(b, x[1], most));
}

/// The hardware traps on a zero divisor and on INT_MIN / -1, so it is given 1 in their place.
static Value floorDivide(Builder &b, bool isUnsigned, Value lhs, Value rhs) {
  auto is = [&](int value) -> Value {
    return arith::CmpIOp::create(b, CmpIPredicate::eq, rhs, like(b, rhs, value));
  };
  Value zero = like(b, rhs, 0), one = like(b, rhs, 1), quotient;
  Value divisor = arith::SelectOp::create(b, is(0), one, rhs);
  if (isUnsigned) {
    quotient = arith::DivUIOp::create(b, lhs, divisor);
  } else {
    divisor = arith::SelectOp::create(b, is(-1), one, divisor);
    quotient = arith::SelectOp::create(b, is(-1), arith::SubIOp::create(b, zero, lhs),
                                       arith::FloorDivSIOp::create(b, lhs, divisor));
  }
  return arith::SelectOp::create(b, is(0), zero, quotient);
}

Value FloorDivOp::computeScalar(Builder &b, ValueRange x) {
  return floorDivide(b, isUnsigned(*this), x[0], x[1]);
}

Value RemainderOp::computeScalar(Builder &b, ValueRange x) {
  Value whole = arith::MulIOp::create(b, floorDivide(b, isUnsigned(*this), x[0], x[1]), x[1]);
  Value zero = like(b, x[1], 0);
  return arith::SelectOp::create(b, arith::CmpIOp::create(b, CmpIPredicate::eq, x[1], zero), zero,
                                 arith::SubIOp::create(b, x[0], whole));
}

Value RsqrtOp::computeScalar(Builder &b, ValueRange x) {
  return reciprocal(b, math::SqrtOp::create(b, x[0]));
}

Value SigmoidOp::computeScalar(Builder &b, ValueRange x) {
  Value exp = math::ExpOp::create(b, arith::NegFOp::create(b, x[0]));
  return reciprocal(b, add(b, like(b, exp, 1), exp));
}

Value ErfinvOp::computeScalar(Builder &b, ValueRange x) { return scalar::erfinv(b, x[0]); }

Value GeluOp::computeScalar(Builder &b, ValueRange operands) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  Value x = operands[0], curve;
  if (getApproximate()) {
    Value cubic = add(b, x, mul(b, mul(b, mul(b, x, x), x), like(b, x, 0.044715)));
    curve = math::TanhOp::create(b, mul(b, cubic, like(b, x, sqrt2 * inv_sqrtpi)));
  } else {
    curve = math::ErfOp::create(b, mul(b, x, like(b, x, 1 / sqrt2)));
  }
  return mul(b, mul(b, x, like(b, x, 0.5)), add(b, curve, like(b, x, 1)));
}

Value CompareOp::computeScalar(Builder &b, ValueRange x) {
  using enum CmpFPredicate;
  using enum CmpIPredicate;
  // In the order of Predicate.
  constexpr std::array kFloat = {OEQ, UNE, OLT, OLE, OGT, OGE};
  constexpr std::array kSigned = {eq, ne, slt, sle, sgt, sge};
  constexpr std::array kUnsigned = {eq, ne, ult, ule, ugt, uge};
  auto which = static_cast<size_t>(getPredicate());
  if (x[0].getType().isFloat())
    return arith::CmpFOp::create(b, kFloat[which], x[0], x[1]);
  return arith::CmpIOp::create(b, (isUnsigned(*this) ? kUnsigned : kSigned)[which], x[0], x[1]);
}

Value CastOp::computeScalar(Builder &b, ValueRange x) {
  return scalar::convert(b, x[0], getElementType(getInput()), getElementType(*this));
}

Value FoldInOp::computeScalar(Builder &b, ValueRange x) { return scalar::foldIn(b, x[0], x[1]); }

Value RandomBitsOp::computeScalar(Builder &b, ValueRange x) {
  return scalar::randomBits(b, x[0], x[1], getElementType(*this).getIntOrFloatBitWidth());
}

} // namespace vmesh
