//===- SymbolUsers.h - Who may refer to what a pass replaces --------------===//

#pragma once

#include "vmesh/Interfaces/MLIR.h"

namespace vmesh {

/// For a pass that will erase or retype the module's symbols that `isReplaced`. It fails at an op
/// which refers to one of them from outside them all, and so would be left dangling.
LogicalResult checkNoOutsideUsers(ModuleOp module, function_ref<bool(Operation *)> isReplaced);

} // namespace vmesh
