//===- ChunkPlan.h - Which ops run on one chunk of a batch at a time ------===//
//
// From a group of in_chunks ops, the batch is followed forwards through the signatures. An op in
// which it is a parallel factor joins the loop, and so does one that reduces it. The first op that
// needs the whole batch, or the total of a reduction, waits until after the loop with all its
// users.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

struct ChunkPlan {
  /// `starts` are in one block, in order, and their dims have one size. If `only` is given, no
  /// other op joins.
  explicit ChunkPlan(ArrayRef<InChunksOp> starts, const DenseSet<Operation *> *only = nullptr);

  /// The factor of an op that is the batch.
  struct Cut {
    Signature signature;
    unsigned factor;

    const Factor &getFactor() const { return signature.factors[factor]; }
    /// kNoDim if the tensor lacks the factor.
    int64_t findDim(const DimFactors &tensor) const;
  };

  /// Ops of the block, in order. The others are independent of the loop.
  SmallVector<Operation *> inside, after;
  /// For each value that the loop holds one chunk of: the dim that is the batch.
  DenseMap<Value, int64_t> dims;
  /// For each op that computes on a chunk, those in branches and loops included.
  DenseMap<Operation *, Cut> cuts;

private:
  bool join(Operation *op, bool mayReduce);
  bool joinControl(ControlOpInterface op);
};

} // namespace vmesh
