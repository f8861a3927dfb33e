//===- UpstreamSizes.h - The sizes of upstream's ops ----------------------===//

#pragma once

#include "vmesh/Interfaces/OpInterfaces.h"

namespace vmesh {

/// What `inferSizes` is to an op of arith, math, tensor, linalg or scf. Sizes that were operands
/// become attributes, so that the op verifies with its new types.
void inferUpstreamSizes(Operation *op, SizeInference &sizes);

/// Whether `op` has its result's sizes as operands, so that no user can decide them.
bool hasSizesAsOperands(Operation *op);

} // namespace vmesh
