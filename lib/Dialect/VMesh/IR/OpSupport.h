//===- OpSupport.h - What the op families share ---------------------------===//

#pragma once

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
template <typename ConcreteOp>
LogicalResult verifySignature(ConcreteOp op) {
  return verifyFactorSizes(op, op.getSignature());
}

/// Every dim of the one result is a parallel factor.
Signature getFactorySignature(Operation *op);

/// `dims` as they are numbered once a batch dim is put in front.
SmallVector<int64_t> shiftDims(ArrayRef<int64_t> dims);
/// The same, with the batch dim itself listed first.
SmallVector<int64_t> prependBatchDim(ArrayRef<int64_t> dims);

/// Whether a value's type leaves its placement open, so that a pattern may look through it.
inline bool isUnplaced(Value value) { return isa<RankedTensorType>(value.getType()); }
/// Lets the users of `op`, which does nothing to `input`, read `input`, as far as its type allows.
LogicalResult forwardInput(PatternRewriter &rewriter, Operation *op, Value input);

namespace elementwise {

LogicalResult verify(Operation *op);
Signature getSignature(Operation *op, std::initializer_list<ArrayRef<unsigned>> linearSets);
bool broadcasts(Operation *op);
/// A copy of `op` whose operands all have the result's shape.
Operation *broadcastOperands(Builder &b, Operation *op);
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
