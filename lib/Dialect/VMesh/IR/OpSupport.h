//===- OpSupport.h - What the op families share ---------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/ComplexExpr.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Dialect/VMesh/IR/Syntax.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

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
template <typename ConcreteOp>
SmallVector<Value> rebuildWithDim(ConcreteOp op, const Batch &batch) {
  auto copy = cast<ConcreteOp>(batch.clone(op));
  copy.setDim(op.getDim() + 1);
  return copy->getResults();
}

/// The values that `region` yields, once they and its arguments are as many as they should be.
FailureOr<ValueRange> getYielded(Region &region, ValueRange inputs);
/// Checks the type, placements aside, of the value that `what` names.
LogicalResult verifyPart(Operation *op, const Twine &what, Value value, Type expected);

/// For an op that drops `dims` of its first operand.
LogicalResult verifyReducedDims(Operation *op, ArrayRef<int64_t> dims);
/// For dims = [1]: (i k) -> (i), for each result. `addReduced` starts the factor k.
SignatureBuilder describeReduction(Operation *op, ArrayRef<int64_t> dims,
                                   function_ref<void(SignatureBuilder &)> addReduced);
/// Emits the check of `indices` on behalf of `op`, and returns them as i64.
Expr checkRange(Operation *op, Expr indices, int64_t size);
using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;
/// The effects of an op that is VMesh_FailsUnlessUnchecked: those of the check that it stands for.
template <typename ConcreteOp>
void addFailure(ConcreteOp op, Effects &effects) {
  if (!op.getUnchecked())
    effects.emplace_back(MemoryEffects::Write::get());
}
/// How many windows fit in `room` elements. Null if none does, or an argument makes no sense.
/// Unknown if `room` or `size` is.
std::optional<int64_t> countWindows(int64_t room, int64_t size, int64_t step, int64_t dilation);

/// Every dim of the one result is a parallel factor.
Signature getFactorySignature(Operation *op);

/// `dims` as they are numbered once a batch dim is put in front.
SmallVector<int64_t> shiftDims(ArrayRef<int64_t> dims);
Placements shiftPlacements(ArrayRef<Placement> ofExample);
/// The same, with the batch dim itself listed first.
SmallVector<int64_t> prependBatchDim(ArrayRef<int64_t> dims);

/// Whether a value's type leaves its placement open.
inline bool isUnplaced(Value value) { return isa<RankedTensorType>(value.getType()); }
/// Whether a pattern may look through a value: it fixes no placement, and no size hangs on it.
inline bool isTransparent(Value value) {
  return isUnplaced(value) && !hasUnknownSize(value.getType());
}
/// Lets the users of `op`, which does nothing to `input`, read `input`, as far as its type allows.
LogicalResult forwardInput(PatternRewriter &rewriter, Operation *op, Value input);

namespace elementwise {

LogicalResult verify(Operation *op);
Signature getSignature(Operation *op, std::initializer_list<ArrayRef<unsigned>> linearSets);
bool broadcasts(Operation *op);
/// A copy of `op` whose operands all have the result's shape.
Operation *broadcastOperands(Builder &b, Operation *op);
SmallVector<ComplexExpr, 2> splitOperands(Builder &b, Operation *op);
void checkDivisor(Builder &b, Operation *division);
Value emit(Operation *op, ElementEmitter &emitter, ValueRange index,
           function_ref<Value(ValueRange)> compute);

} // namespace elementwise

// The syntax that only one family uses.

ParseResult parseMeshAxes(AsmParser &parser, ArrayAttr &names, DenseI64ArrayAttr &sizes);
void printMeshAxes(AsmPrinter &printer, Operation *, ArrayAttr names, DenseI64ArrayAttr sizes);
ParseResult parseConstantType(AsmParser &parser, ElementsAttr value, Type &type);
void printConstantType(AsmPrinter &printer, Operation *, ElementsAttr value, Type type);
ParseResult parseKeyType(AsmParser &parser, Type &type);
void printKeyType(AsmPrinter &printer, Operation *, Type type);

} // namespace vmesh
