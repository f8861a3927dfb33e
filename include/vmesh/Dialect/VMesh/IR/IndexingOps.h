//===- IndexingOps.h - Reading and writing at computed coordinates --------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h.inc"

namespace vmesh {

/// Emits the check of `indices` on behalf of `op`, and returns them as i64.
Expr checkRange(Operation *op, Expr indices, int64_t size);

/// `indices` along a dim, as those of this rank's part of it. Other ranks' fall out of range.
Expr toLocalIndices(Expr indices, const LocalDim &part);

/// The dim along which `tensor` counts 0, 1, 2..., if it is an arange or a broadcast of one.
std::optional<int64_t> getIotaDim(Value tensor);

} // namespace vmesh
