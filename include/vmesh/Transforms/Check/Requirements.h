//===- Requirements.h - What a pass needs of the module that it is given --===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

/// Each global function is one block of ops with signatures, on one mesh.
LogicalResult requireChecked(ModuleOp module);
/// That, and each op is in its core form. Only arguments and redistributes have sharded types.
LogicalResult requireCore(ModuleOp module);
/// That, and no vmap is left.
LogicalResult requireBatched(ModuleOp module);

} // namespace vmesh
