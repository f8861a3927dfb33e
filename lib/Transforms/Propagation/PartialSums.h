//===- PartialSums.h - Which linear ops may run on the parts of a sum -----===//

#pragma once

#include "vmesh/Interfaces/MLIR.h"

namespace vmesh {

/// Whether `op`, which is linear in the operands `linear`, gives on the parts of a sum the
/// infinities and NaNs that it gives on the total. A product does not if its other operand may be
/// infinite, nor a quotient if its divisor may be zero: parts of both signs then add up to NaN.
bool mayRunOnParts(Operation *op, ArrayRef<unsigned> linear);

} // namespace vmesh
