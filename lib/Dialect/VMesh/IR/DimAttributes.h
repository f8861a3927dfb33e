//===- DimAttributes.h - Renumbering the dims that an op's attributes name ===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

inline SmallVector<int64_t> getLastDims(int64_t ndim, int64_t count) {
  return llvm::to_vector(llvm::seq(ndim - count, ndim));
}

/// `dims` as they are numbered once a batch dim is put in front.
inline SmallVector<int64_t> shiftDims(ArrayRef<int64_t> dims) {
  return llvm::map_to_vector(dims, [](int64_t dim) { return dim == kNoDim ? dim : dim + 1; });
}

/// The same, with the batch dim itself listed first.
inline SmallVector<int64_t> prependBatchDim(ArrayRef<int64_t> dims) {
  SmallVector<int64_t> batched = shiftDims(dims);
  batched.insert(batched.begin(), 0);
  return batched;
}

inline Placements shiftPlacements(ArrayRef<Placement> ofExample) {
  Placements placements(ofExample);
  for (Placement &placement : placements)
    if (placement.isShard())
      placement = Placement::shard(placement.getDim() + 1);
  return placements;
}

/// The hooks of an op whose `dim` or `dims` are those of its first operand.
template <typename ConcreteOp>
SmallVector<Value> rebuildWithDim(ConcreteOp op, const Batch &batch) {
  auto copy = cast<ConcreteOp>(batch.clone(op));
  copy.setDim(op.getDim() + 1);
  return copy->getResults();
}
template <typename ConcreteOp>
SmallVector<Value> rebuildWithDims(ConcreteOp op, const Batch &batch) {
  auto copy = cast<ConcreteOp>(batch.clone(op));
  copy.setDims(shiftDims(op.getDims()));
  return copy->getResults();
}
template <typename ConcreteOp>
SmallVector<Value> unmergeWithDim(ConcreteOp op, const Unmerged &fine) {
  auto copy = cast<ConcreteOp>(fine.clone(op));
  copy.setDim(fine.mapDims(0, op.getDim()).front());
  return copy->getResults();
}
template <typename ConcreteOp>
SmallVector<Value> unmergeWithDims(ConcreteOp op, const Unmerged &fine) {
  auto copy = cast<ConcreteOp>(fine.clone(op));
  copy.setDims(fine.mapDims(0, op.getDims()));
  return copy->getResults();
}

} // namespace vmesh
