//===- Divergence.h - Which values differ by example ----------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

/// Rewrites the region of `vmap`, which holds no other, so that every op in it can take the batch:
/// each branch and loop runs for all examples or for none, and each black box that sees the batch
/// stands in a batch_loop. Returns the values that differ by example.
DenseSet<Value> removeDivergence(VmapOp vmap);

} // namespace vmesh
