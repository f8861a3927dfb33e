//===- FactoredSums.h - Looking into the region of a factored sum ---------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshOps.h"

namespace vmesh {

/// For each dim of a value in the region, the factor of the op's signature that it is, if any.
SmallVector<std::optional<unsigned>> findFactors(FactoredSumOp op, Value inner);

} // namespace vmesh
