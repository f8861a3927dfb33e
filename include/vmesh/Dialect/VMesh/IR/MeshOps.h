//===- MeshOps.h - The mesh -----------------------------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/MeshOps.h.inc"

namespace vmesh {

/// The mesh called `name`, or null.
MeshOp lookupMesh(Operation *from, FlatSymbolRefAttr name);

} // namespace vmesh
