//===- Verification.h - The checks that several ops' verifiers make -------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

/// Checks that `dims` are distinct dims of a tensor of rank `ndim`. `what` names the attribute.
LogicalResult verifyDims(Operation *op, StringRef what, ArrayRef<int64_t> dims, int64_t ndim,
                         bool allowNone = false);
/// Checks the tensor rank of the value that `what` names.
LogicalResult verifyNdim(Operation *op, StringRef what, Value tensor, int64_t ndim);
/// Checks that an element of type `element` can hold `number`.
LogicalResult verifyFits(Operation *op, Attribute number, Type element);
/// Checks that the elements of the first result can be combined in this way.
LogicalResult verifyCombiner(Operation *op, Combiner combiner);
/// Checks that each result has the element type `operands`, or that in which those accumulate.
LogicalResult verifyAccumulator(Operation *op, Type operands);
template <typename ConcreteOp>
LogicalResult verifySignature(ConcreteOp op) {
  return verifyFactorSizes(op, op.getSignature());
}

/// For an op with a `dim`, whose tensors all have one tensor rank.
template <typename ConcreteOp>
LogicalResult verifyAlongDim(ConcreteOp op) {
  int64_t ndim = getNdim(op->getOperand(0));
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (failed(verifyNdim(op, "operands and results", value, ndim)))
      return failure();
  return failure(failed(verifyDims(op, "dim", op.getDim(), ndim)) || failed(verifySignature(op)));
}

/// The values that `region` yields, once they and its arguments are as many as they should be.
FailureOr<ValueRange> getYielded(Region &region, ValueRange inputs);
/// Checks the type, placements aside, of the value that `what` names.
LogicalResult verifyPart(Operation *op, const Twine &what, Value value, Type expected);

} // namespace vmesh
