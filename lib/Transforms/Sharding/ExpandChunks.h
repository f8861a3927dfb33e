//===- ExpandChunks.h - A loop over the chunks of a rank's batch ----------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshOps.h"

namespace vmesh {

/// Replaces the in_chunks ops in one rank's program.
void expandChunks(func::FuncOp function);

} // namespace vmesh
