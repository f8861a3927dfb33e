//===- LocalCode.h - The rules for per-rank code in a global function -----===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

/// The axes of the local_maps around `op`, opened or not.
AxisSet getLocalAxes(Operation *op);

/// Checks that comm ops stand in a local_map on their axes, and that nothing there splits those.
LogicalResult checkLocalCode(func::FuncOp function);

} // namespace vmesh
