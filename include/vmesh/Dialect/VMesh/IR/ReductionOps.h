//===- ReductionOps.h - Ops that combine along dims -----------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/ReductionOps.h.inc"

namespace vmesh {

/// For an op that drops `dims` of its first operand.
LogicalResult verifyReducedDims(Operation *op, ArrayRef<int64_t> dims);
/// The same for one dim, which must not be empty.
LogicalResult verifyExtremum(Operation *op, int64_t dim);
/// For dims = [1]: (i k) -> (i), for each result. `addReduced` starts the factor k.
SignatureBuilder describeReduction(Operation *op, ArrayRef<int64_t> dims,
                                   function_ref<void(SignatureBuilder &)> addReduced);

} // namespace vmesh
