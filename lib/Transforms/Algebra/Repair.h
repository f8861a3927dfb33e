//===- Repair.h - A factored sum as it is written, a tile at a time -------===//

#pragma once

#include "Indices.h"
#include "vmesh/Dialect/VMesh/IR/AlgebraOps.h"

namespace vmesh::algebra {

/// `sum`, with the value that the region of `op` gives wherever one of `doubts` is true. `indices`
/// name the dims of `sum`, and each doubt has some of them.
Value repair(Builder &b, FactoredSumOp op, Value sum, ArrayRef<Index> indices,
             ArrayRef<Atom> doubts);

} // namespace vmesh::algebra
