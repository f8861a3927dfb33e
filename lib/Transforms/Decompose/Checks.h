//===- Checks.h - The steps that prepare a program ------------------------===//

#pragma once

#include "vmesh/Transforms/Decompose/Decompose.h"

namespace vmesh {

/// `checkArguments` is false for a function whose callers give its arguments their placements.
LogicalResult checkImplicitReplication(func::FuncOp function, bool checkArguments);
void markImplicitReplication(func::FuncOp function);

/// Checks that comm ops stand in a local_map on their axes, and that nothing there splits those.
LogicalResult checkLocalCode(func::FuncOp function);
void openLocalMap(LocalMapOp map);

} // namespace vmesh
