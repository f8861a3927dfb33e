//===- Verification.cpp - The checks that several ops' verifiers make -----===//

#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Dialect/VMesh/IR/Syntax.h"

namespace vmesh {

LogicalResult verifyDims(Operation *op, StringRef what, ArrayRef<int64_t> dims, int64_t ndim,
                         bool allowNone) {
  for (auto [position, dim] : llvm::enumerate(dims)) {
    if (dim == kNoDim && allowNone)
      continue;
    if (dim < 0 || dim >= ndim)
      return op->emitOpError() << "has "
                               << (dim == kNoDim && what != "dim" ? "none" : std::to_string(dim))
                               << " in '" << what << "', which is not a dim of a tensor of rank "
                               << ndim;
    if (llvm::is_contained(dims.take_front(position), dim))
      return op->emitOpError() << "has " << dim << " twice in '" << what << "'";
  }
  return success();
}

LogicalResult verifyNdim(Operation *op, StringRef what, Value tensor, int64_t ndim) {
  if (getNdim(tensor) == ndim)
    return success();
  return op->emitOpError() << "needs " << what << " of tensor rank " << ndim << ", but got "
                           << tensor.getType();
}

LogicalResult verifyFits(Operation *op, Attribute number, Type element) {
  if (getPartType(element).isFloat())
    return success();
  llvm::APSInt value(/*BitWidth=*/65, /*isUnsigned=*/false);
  bool isExact = true;
  if (auto real = dyn_cast<FloatAttr>(number))
    real.getValue().convertToInteger(value, APFloat::rmTowardZero, &isExact);
  else if (auto integer = cast<IntegerAttr>(number); integer.getType().isUnsignedInteger())
    value = integer.getValue().zext(65);
  else
    value = integer.getValue().sext(65);
  unsigned width = element.getIntOrFloatBitWidth();
  if (isExact && (scalar::isUnsigned(element) ? value.isIntN(width) : value.isSignedIntN(width)))
    return success();
  return op->emitOpError() << "has the number " << formatNumber(number) << ", which " << element
                           << " cannot hold";
}

LogicalResult verifyCombiner(Operation *op, Combiner combiner) {
  return verifyCombiner([&] { return op->emitOpError(); }, combiner,
                        getElementType(op->getResult(0)));
}

LogicalResult verifyAccumulator(Operation *op, Type operands) {
  Type wide = getAccumulatorType(operands);
  for (Value result : op->getResults()) {
    if (llvm::is_contained({operands, wide}, getElementType(result)))
      continue;
    InFlightDiagnostic diag = op->emitOpError() << "needs results of " << operands;
    if (wide != operands)
      diag << " or " << wide;
    return diag << ", as its operands are " << operands << ", but got " << result.getType();
  }
  return success();
}

FailureOr<ValueRange> getYielded(Region &region, ValueRange inputs) {
  Operation *op = region.getParentOp();
  Block &body = region.front();
  if (body.getNumArguments() != inputs.size())
    return op->emitOpError() << "has " << inputs.size() << " operand(s), but its region takes "
                             << body.getNumArguments();
  auto yield = dyn_cast_or_null<YieldOp>(body.empty() ? nullptr : &body.back());
  if (!yield)
    return op->emitOpError() << "needs a region that ends with 'vmesh.yield'";
  if (yield.getNumOperands() != op->getNumResults())
    return op->emitOpError() << "has " << op->getNumResults()
                             << " result(s), but its region yields " << yield.getNumOperands();
  auto types = llvm::to_vector(llvm::concat<Type>(body.getArgumentTypes(), op->getOperandTypes(),
                                                  op->getResultTypes(), yield.getOperandTypes()));
  if (failed(verifyTensorTypes(op, types)))
    return failure();
  return ValueRange(yield.getValues());
}

LogicalResult verifyPart(Operation *op, const Twine &what, Value value, Type expected) {
  if (mayBeSameTensor(value.getType(), expected))
    return success();
  return op->emitOpError() << "needs " << what << " to be " << expected << ", but it is "
                           << value.getType();
}

} // namespace vmesh
