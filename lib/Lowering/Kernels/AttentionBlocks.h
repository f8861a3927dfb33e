//===- AttentionBlocks.h - Attention with the scores of a few queries at a time ===//

#pragma once

#include "Routine.h"

namespace vmesh {

/// For an attention or its gradient: whether its scores are too many to store at once.
bool needsBlocks(Operation *op);
/// Whether it has f16 or bf16, and is large enough to repay rounding its weights to that.
bool suitsTensorCores(Operation *op);

/// Computes the results of `op` in pieces, at the builder's place, and leaves `op` as it is.
Exprs attendInBlocks(Builder &b, Operation *op, bool isForced = false);

} // namespace vmesh
