//===- Decompose.h - From the user's program to core ops ------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace vmesh {

/// The functions with a body that still work on global tensors.
SmallVector<func::FuncOp> getGlobalFunctions(ModuleOp module);

/// Copies the body of `callee` to the builder's position, and returns its results.
SmallVector<Value> inlineBody(OpBuilder &builder, func::FuncOp callee, ValueRange operands);

/// Inlines every func.call, and erases the private functions that nothing uses any more.
LogicalResult inlineCalls(ModuleOp module);

/// The work of --vmesh-check, --vmesh-decompose and --vmesh-simplify. Each may be repeated.
LogicalResult checkProgram(ModuleOp module, bool implicitReplication);
LogicalResult decomposeProgram(ModuleOp module);
void simplify(Operation *root);

} // namespace vmesh
