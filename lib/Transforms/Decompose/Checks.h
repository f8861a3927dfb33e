//===- Checks.h - The steps of --vmesh-check ------------------------------===//

#pragma once

#include "vmesh/Transforms/Decompose/Decompose.h"

namespace vmesh {

/// Inlines every func.call, and erases the private functions that nothing uses any more.
LogicalResult inlineCalls(ModuleOp module);

/// `checkArguments` is false for a function whose callers give its arguments their placements.
LogicalResult checkImplicitReplication(func::FuncOp function, bool checkArguments);
void markImplicitReplication(func::FuncOp function);

} // namespace vmesh
