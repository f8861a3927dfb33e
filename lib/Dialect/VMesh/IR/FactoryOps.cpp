//===- FactoryOps.cpp - Tensors made from nothing -------------------------===//

#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/ComplexExpr.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Dialect/VMesh/IR/Syntax.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

namespace vmesh {

Signature getFactorySignature(Operation *op) {
  SignatureBuilder sig(op);
  for (int64_t dim : llvm::seq(getNdim(op->getResult(0))))
    sig.parallel().result(0, dim);
  return sig.build();
}

//===----------------------------------------------------------------------===//
// full
//===----------------------------------------------------------------------===//

LogicalResult FullOp::verify() { return verifyFits(*this, getValue(), getElementType(*this)); }

Signature FullOp::getSignature() { return getFactorySignature(*this); }

bool FullOp::lacksCoreForm() { return isComplex(*this); }

SmallVector<Value> FullOp::toCoreForm(Builder &b) {
  auto fill = [&](Attribute number) {
    return Expr::full(b, getShape(*this), getPartType(getElementType(*this)), number);
  };
  return {ComplexExpr{fill(getValue()), fill(b.getI64IntegerAttr(0))}.join()};
}

Bounds FullOp::getBounds(BoundsOf) { return Bounds::around({toDouble(getValue())}); }

Attribute getSplat(Value tensor) {
  while (isUnplaced(tensor) && getRoleOf(tensor.getDefiningOp()) == Role::Identity)
    tensor = tensor.getDefiningOp()->getOperand(0);
  auto full = tensor.getDefiningOp<FullOp>();
  return full && isUnplaced(tensor) ? full.getValue() : nullptr;
}

ElementCost FullOp::getElementCost() { return ElementCost::Free; }

Value FullOp::emitElement(ElementEmitter &emitter, ValueRange) {
  return scalar::constant(emitter.getBuilder(), getElementType(*this), getValue());
}

//===----------------------------------------------------------------------===//
// arange
//===----------------------------------------------------------------------===//

LogicalResult ArangeOp::verify() {
  Type wide = IntegerType::get(getContext(), 64);
  for (Attribute number : {getStartAttr(), getStepAttr()})
    if (number && !getElementType(*this).isFloat() && failed(verifyFits(*this, number, wide)))
      return failure();
  return verifyNdim(*this, "a result", *this, 1);
}

Signature ArangeOp::getSignature() { return getFactorySignature(*this); }

bool ArangeOp::lacksCoreForm() {
  return getStart() || getStep() || !getElementType(*this).isSignlessInteger(64);
}

SmallVector<Value> ArangeOp::toCoreForm(Builder &b) {
  Expr values = Expr::arange(b, getShape(*this)[0]);
  if (getElementType(*this).isFloat())
    values = values.cast(b.getF64Type());
  if (getStep())
    values = values * getStepAttr();
  if (getStart())
    values = values + getStartAttr();
  return {values.cast(getElementType(*this))};
}

SmallVector<Value> ArangeOp::localize(Shard &shard) {
  Expr local(shard.builder, shard.clone(*this)->getResult(0));
  LocalDim dim = shard.getResultDim(0, 0);
  return {dim.isSplit ? local + Expr(shard.builder, dim.offset) : local};
}

ElementCost ArangeOp::getElementCost() { return ElementCost::Free; }

Value ArangeOp::emitElement(ElementEmitter &, ValueRange index) { return index[0]; }

//===----------------------------------------------------------------------===//
// constant
//===----------------------------------------------------------------------===//

ParseResult parseConstantType(AsmParser &parser, ElementsAttr value, Type &type) {
  type = value.getType();
  return succeeded(parser.parseOptionalArrow()) ? parser.parseType(type) : success();
}

void printConstantType(AsmPrinter &printer, Operation *, ElementsAttr value, Type type) {
  if (type != value.getType())
    printer << " -> " << type;
}

LogicalResult ConstantOp::verify() {
  Type expected = dropPlacements(getType());
  if (!isa<DenseIntOrFPElementsAttr>(getValue()) || getValue().getType() != expected)
    return emitOpError() << "needs a dense<...> value of type " << expected;
  return success();
}

Signature ConstantOp::getSignature() { return getFactorySignature(*this); }

Bounds ConstantOp::getBounds(BoundsOf) {
  auto elements = dyn_cast<DenseFPElementsAttr>(getValue());
  if (!elements || elements.empty())
    return {};
  Bounds all = Bounds::around({(*elements.begin()).convertToDouble()});
  for (APFloat element : elements)
    all = all | Bounds::around({element.convertToDouble()});
  return all;
}

bool ConstantOp::lacksCoreForm() { return getValue().isSplat() || isComplex(*this); }

static Value splitConstant(Builder &b, DenseElementsAttr value) {
  SmallVector<APFloat> re, im;
  for (const std::complex<APFloat> &number : value.getValues<std::complex<APFloat>>()) {
    re.push_back(number.real());
    im.push_back(number.imag());
    if (value.isSplat())
      break;
  }
  ShapedType type = value.getType().clone(getPartType(value.getElementType()));
  auto create = [&](ArrayRef<APFloat> part) {
    return Expr(b, ConstantOp::create(b, type, DenseElementsAttr::get(type, part),
                                      /*implicit_replication=*/true));
  };
  return ComplexExpr{create(re), create(im)}.join();
}

SmallVector<Value> ConstantOp::toCoreForm(Builder &b) {
  Type element = getElementType(*this);
  auto value = cast<DenseElementsAttr>(getValue());
  if (isComplex(*this))
    return {splitConstant(b, value)};
  Attribute number;
  if (element.isFloat())
    number = b.getF64FloatAttr(value.getSplatValue<FloatAttr>().getValueAsDouble());
  else if (scalar::isUnsigned(element))
    number = b.getIntegerAttr(b.getIntegerType(64, false), value.getSplatValue<APInt>().zext(64));
  else
    number = b.getI64IntegerAttr(value.getSplatValue<APInt>().getSExtValue());
  return {Expr::full(b, getShape(*this), element, number)};
}

SmallVector<Value> ConstantOp::localize(Shard &shard) {
  Value whole = ConstantOp::create(shard.builder, getValue().getType(), getValue(),
                                   /*implicit_replication=*/true);
  return {shard.cutResult(0, whole)};
}

//===----------------------------------------------------------------------===//
// eye
//===----------------------------------------------------------------------===//

LogicalResult EyeOp::verify() { return verifyNdim(*this, "a result", *this, 2); }

Signature EyeOp::getSignature() { return getFactorySignature(*this); }

SmallVector<Value> EyeOp::toCoreForm(Builder &b) {
  Expr row = Expr::iota(b, getShape(*this), 0), column = Expr::iota(b, getShape(*this), 1);
  return {row.equals(column).cast(getElementType(*this))};
}

} // namespace vmesh
