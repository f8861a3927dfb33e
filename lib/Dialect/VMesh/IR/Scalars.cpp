//===- Scalars.cpp - Elements as values of the arith dialect --------------===//

#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "vmesh/Dialect/VMesh/IR/Syntax.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

namespace vmesh::scalar {

Type getComputeType(Type element) {
  if (element.isInteger())
    return IntegerType::get(element.getContext(), element.getIntOrFloatBitWidth());
  return getAccumulatorType(element);
}

Type getStorageType(Type element) {
  if (element.isInteger())
    return IntegerType::get(element.getContext(), std::max(8U, element.getIntOrFloatBitWidth()));
  return element;
}

Value fromStorage(Builder &b, Value stored, Type element) {
  if (element.isInteger(1))
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, stored,
                                 integer(b, stored.getType(), 0));
  return isHalfWidthFloat(element) ? arith::ExtFOp::create(b, b.getF32Type(), stored) : stored;
}

Value toStorage(Builder &b, Value computed, Type element) {
  if (element.isInteger(1))
    return arith::ExtUIOp::create(b, b.getI8Type(), computed);
  return isHalfWidthFloat(element) ? arith::TruncFOp::create(b, element, computed) : computed;
}

Value round(Builder &b, Value computed, Type element) {
  return isHalfWidthFloat(element) ? fromStorage(b, toStorage(b, computed, element), element)
                                   : computed;
}

/// fptosi gives poison out of range, so the limits are chosen with selects.
static Value saturate(Builder &b, Value x, Type element) {
  Type type = getComputeType(element);
  unsigned width = type.getIntOrFloatBitWidth();
  bool isSigned = !isUnsigned(element);
  double top = std::ldexp(1.0, static_cast<int>(width) - isSigned);
  auto choose = [&](arith::CmpFPredicate predicate, double limit, const APInt &chosen,
                    Value otherwise) -> Value {
    return arith::SelectOp::create(
        b, arith::CmpFOp::create(b, predicate, x, real(b, x.getType(), limit)),
        integer(b, type, chosen.getSExtValue()), otherwise);
  };
  Value result =
      isSigned ? Value(arith::FPToSIOp::create(b, type, x)) : arith::FPToUIOp::create(b, type, x);
  result = choose(arith::CmpFPredicate::OGE, top,
                  isSigned ? APInt::getSignedMaxValue(width) : APInt::getMaxValue(width), result);
  result = choose(arith::CmpFPredicate::OLE, isSigned ? -top : 0,
                  isSigned ? APInt::getSignedMinValue(width) : APInt::getZero(width), result);
  return choose(arith::CmpFPredicate::UNO, 0, APInt::getZero(width), result);
}

Value convert(Builder &b, Value x, Type from, Type to) {
  Type source = x.getType(), target = getComputeType(to);
  bool widens = target.getIntOrFloatBitWidth() > source.getIntOrFloatBitWidth();
  if (source == target)
    return x;
  if (source.isFloat()) {
    if (to.isInteger(1))
      return arith::CmpFOp::create(b, arith::CmpFPredicate::UNE, x, real(b, source, 0));
    if (to.isInteger())
      return saturate(b, x, to);
    return widens ? Value(arith::ExtFOp::create(b, target, x))
                  : arith::TruncFOp::create(b, target, x);
  }
  if (to.isInteger(1))
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, x, integer(b, source, 0));
  if (to.isFloat())
    return isUnsigned(from) ? Value(arith::UIToFPOp::create(b, target, x))
                            : arith::SIToFPOp::create(b, target, x);
  if (!widens)
    return arith::TruncIOp::create(b, target, x);
  return isUnsigned(from) ? Value(arith::ExtUIOp::create(b, target, x))
                          : arith::ExtSIOp::create(b, target, x);
}

static Value splat(Builder &b, Type type, TypedAttr value) {
  if (auto vector = dyn_cast<VectorType>(type))
    value = DenseElementsAttr::get(vector, value);
  return arith::ConstantOp::create(b, value);
}

Value integer(Builder &b, Type type, int64_t value) {
  Type element = getElementTypeOrSelf(type);
  return splat(b, type,
               b.getIntegerAttr(element, APInt(64, value).trunc(element.getIntOrFloatBitWidth())));
}

Value real(Builder &b, Type type, double value) {
  return splat(b, type, b.getFloatAttr(getElementTypeOrSelf(type), value));
}

Value constant(Builder &b, Type element, Attribute number) {
  Type type = getComputeType(element);
  if (element.isFloat())
    return round(b, real(b, type, toDouble(number)), element);
  if (auto exact = dyn_cast<IntegerAttr>(number))
    return integer(b, type, exact.getValue().getSExtValue());
  double value = toDouble(number);
  return integer(b, type, value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value));
}

Attribute getIdentity(Combiner combiner, Type element) {
  mlir::Builder b(element.getContext());
  bool isExtremum = combiner == Combiner::Max || combiner == Combiner::Min;
  if (element.isFloat() && isExtremum)
    return b.getF64FloatAttr(combiner == Combiner::Max ? -INFINITY : INFINITY);
  if (getPartType(element).isFloat())
    return b.getF64FloatAttr(combiner == Combiner::Prod ? 1.0 : -0.0);
  if (!isExtremum)
    return b.getI64IntegerAttr(combiner == Combiner::Prod ? 1 : 0);

  unsigned width = element.getIntOrFloatBitWidth();
  if (!isUnsigned(element))
    return b.getI64IntegerAttr(combiner == Combiner::Max ? llvm::minIntN(width)
                                                         : llvm::maxIntN(width));
  return b.getIntegerAttr(b.getIntegerType(64, false),
                          APInt(64, combiner == Combiner::Max ? 0 : llvm::maxUIntN(width)));
}

/// arith.maximumf also orders the two zeros, which takes twice the instructions on x86.
static Value chooseOrNan(Builder &b, arith::CmpFPredicate predicate, Value lhs, Value rhs) {
  Value chosen =
      arith::SelectOp::create(b, arith::CmpFOp::create(b, predicate, rhs, lhs), rhs, lhs);
  return arith::SelectOp::create(b, arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, rhs, rhs),
                                 rhs, chosen);
}

Value combine(Builder &b, Combiner combiner, bool isUnsigned, Value lhs, Value rhs) {
  Type type = getElementTypeOrSelf(lhs);
  if (type.isInteger(1))
    return combiner == Combiner::Sum || combiner == Combiner::Max
               ? Value(arith::OrIOp::create(b, lhs, rhs))
               : arith::AndIOp::create(b, lhs, rhs);
  switch (combiner) {
  case Combiner::Max:
    if (type.isFloat())
      return chooseOrNan(b, arith::CmpFPredicate::OGT, lhs, rhs);
    return isUnsigned ? Value(arith::MaxUIOp::create(b, lhs, rhs))
                      : arith::MaxSIOp::create(b, lhs, rhs);
  case Combiner::Min:
    if (type.isFloat())
      return chooseOrNan(b, arith::CmpFPredicate::OLT, lhs, rhs);
    return isUnsigned ? Value(arith::MinUIOp::create(b, lhs, rhs))
                      : arith::MinSIOp::create(b, lhs, rhs);
  case Combiner::Prod:
    return type.isFloat() ? Value(arith::MulFOp::create(b, lhs, rhs))
                          : arith::MulIOp::create(b, lhs, rhs);
  case Combiner::Sum:
  case Combiner::Avg:
    break;
  }
  return type.isFloat() ? Value(arith::AddFOp::create(b, lhs, rhs))
                        : arith::AddIOp::create(b, lhs, rhs);
}

Value linearize(Builder &b, ValueRange indices, ArrayRef<int64_t> shape) {
  Value position;
  for (auto [i, size] : llvm::zip_equal(indices, shape))
    position = !position ? i
                         : b.createOrFold<arith::AddIOp>(
                               b.createOrFold<arith::MulIOp>(position, index(b, size)), i);
  return position ? position : index(b, 0);
}

SmallVector<Value> delinearize(Builder &b, Value position, ArrayRef<int64_t> shape) {
  SmallVector<Value> indices(shape.size());
  for (size_t dim = shape.size(); dim-- > 1;) {
    Value size = integer(b, position.getType(), shape[dim]);
    indices[dim] = b.createOrFold<arith::RemUIOp>(position, size);
    position = b.createOrFold<arith::DivUIOp>(position, size);
  }
  if (!indices.empty())
    indices[0] = position;
  return indices;
}

} // namespace vmesh::scalar
