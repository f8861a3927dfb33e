//===- ControlOps.h - Branches and loops on tensors -----------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

#include "mlir/IR/IRMapping.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/ControlOps.h.inc"

namespace vmesh {

/// Builds `op` again, and maps its results and region arguments to the new ones. `getType` gives
/// the new type of each, `getOperand` each new operand of the op and of its yields, and `fill`
/// builds the other ops of a block at the builder's position.
LogicalResult rebuildControl(Builder &b, ControlOpInterface op, IRMapping &mapping,
                             function_ref<Type(Value)> getType,
                             function_ref<Value(OpOperand &)> getOperand,
                             function_ref<LogicalResult(Block &)> fill);

/// Replaces `loop` with one that also carries a rank-0 condition, which `decide` computes from the
/// mask before the loop and at the end of each turn. Returns the results that `loop` had.
ValueRange unmask(WhileOp loop, function_ref<Expr(Expr mask)> decide);

/// Whether any element is true.
Expr isAnyTrue(Expr mask);

/// Builds a `repeat`. `step` gets the turn and the carried values, and gives what is yielded.
SmallVector<Expr> repeat(Builder &b, int64_t count, ArrayRef<Expr> carried,
                         function_ref<SmallVector<Expr>(Expr, ArrayRef<Expr>)> step);

} // namespace vmesh
