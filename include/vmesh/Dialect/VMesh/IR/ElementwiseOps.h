//===- ElementwiseOps.h - Ops that work on each element alone -------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/ComplexExpr.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h.inc"

namespace vmesh {

namespace elementwise {

LogicalResult verify(Operation *op);
Signature getSignature(Operation *op, std::initializer_list<ArrayRef<unsigned>> linearSets);
bool broadcasts(Operation *op);
/// A copy of `op` whose operands all have the result's shape.
Operation *broadcastOperands(Builder &b, Operation *op);
SmallVector<ComplexExpr, 2> splitOperands(Builder &b, Operation *op);
void checkDivisor(Builder &b, Operation *division);
Value emit(ElementwiseOpInterface op, ElementEmitter &emitter, ValueRange index);
/// Whether it divides numbers that are not negative by their own sum, as a softmax does.
bool isShare(DivOp op, BoundsOf of);

} // namespace elementwise

} // namespace vmesh
