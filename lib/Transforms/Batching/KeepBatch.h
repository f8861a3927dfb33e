//===- KeepBatch.h - A vmap's results keep the batch's sharding -----------===//

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace vmesh {

/// Puts a vmesh.keep_batch on each vmap result that `function` returns with a builtin type. Nothing
/// else would stop propagation from leaving such a result wherever it is cheapest to compute.
void keepBatchOfResults(mlir::func::FuncOp function);

} // namespace vmesh
