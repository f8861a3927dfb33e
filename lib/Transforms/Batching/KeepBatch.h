//===- KeepBatch.h - A vmap's results keep the batch's sharding -----------===//

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace vmesh {

/// Puts a vmesh.keep_batch on each unconstrained result of the outermost vmaps. Without it a result
/// that does not depend on the mapped values would not know of their sharding at all.
void keepBatchOfResults(mlir::func::FuncOp function);

} // namespace vmesh
