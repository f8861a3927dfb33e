//===- AlgebraOps.h - Sums that may be computed in another order ----------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/AlgebraOps.h.inc"

namespace vmesh {

/// For each dim of a value in the region, the factor of the op's signature that it is, if any.
SmallVector<std::optional<unsigned>> findFactors(FactoredSumOp op, Value inner);

} // namespace vmesh
