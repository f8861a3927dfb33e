//===- InlineCalls.h - Flatten the call graph -----------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

/// Copies the body of `callee` to the builder's position, and returns its results.
SmallVector<Value> inlineBody(OpBuilder &builder, func::FuncOp callee, ValueRange operands);

/// Inlines every func.call, and erases the private functions that nothing uses any more.
LogicalResult inlineCalls(ModuleOp module);

} // namespace vmesh
