//===- LargeProducts.h - Chunks that nobody asked for ---------------------===//

#pragma once

#include "ChunkPlan.h"

namespace vmesh {

/// Whether its result is so large, and so much larger than its operands, that it should not be
/// stored whole.
bool isLargeProduct(Operation *op);

struct OwnChunks {
  InChunksOp start;
  DenseSet<Operation *> ops;
};

/// Marks an operand of a large product with an in_chunks, if a loop over the ops that this gives
/// would keep everything of that size to one chunk, and would send nothing.
std::optional<OwnChunks> chunkLargeProduct(Operation *product);

} // namespace vmesh
