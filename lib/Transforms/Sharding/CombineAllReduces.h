//===- CombineAllReduces.h - Small all-reduces share one call -------------===//

#pragma once

#include "vmesh/Dialect/Comm/IR/CommOps.h"

namespace vmesh {

/// In one rank's program, merges the small all-reduces that differ only in their operands and do
/// not depend on each other. Those that the user wrote in a local_map are left alone.
void combineAllReduces(Block &block, MeshOp mesh);

} // namespace vmesh
