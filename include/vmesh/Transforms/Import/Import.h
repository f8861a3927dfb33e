//===- Import.h - Upstream's ops as vmesh ops -----------------------------===//

#pragma once

#include "vmesh/Interfaces/MLIR.h"

#include "mlir/IR/BuiltinOps.h"

namespace vmesh {

/// The work of --vmesh-import. It may be repeated.
LogicalResult importUpstreamOps(ModuleOp module);

} // namespace vmesh
