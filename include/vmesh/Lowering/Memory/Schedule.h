//===- Schedule.h - Ordering kernels, and running some again, to save memory ===//

#pragma once

#include "vmesh/Transforms/Placement/Hardware.h"

namespace vmesh {

/// The time that an op on buffers is expected to take, each time that it runs.
double predictSeconds(Operation *op, const Machine &machine);

/// Runs each op as soon as it can, if it frees about as much as it takes. So a gradient is reduced
/// and applied when it is complete. A block whose peak that does not lower stays as it is.
void orderForMemory(Block &block, const Machine &machine);

/// Drops buffers and computes them again, until the temporaries take at most `bytes`, or else as
/// few as it can.
void recomputeWithin(Block &block, int64_t bytes, const Machine &machine, bool mayCommunicate);

} // namespace vmesh
