//===- Redistribution.h - The steps from one placement to another ---------===//

#pragma once

#include "vmesh/Dialect/Comm/IR/CommOps.h"

namespace vmesh {

/// Changes all of `axes` from one placement to another.
///
///   from \ to   replicate    shard            partial
///   replicate                local            local
///   shard       all_gather   all_to_all       local
///   partial     all_reduce   reduce_scatter
struct RedistributionStep {
  AxisSet axes;
  Placement from, to;
  /// Instead, two axes of one size trade placements: the first has `from`, and the second `to`.
  /// Each rank sends its whole buffer to the rank with those two coordinates the other way round.
  bool isSwap = false;
  /// Or, if this is set, the axes go to these placements by a Reshuffle. None of them is partial.
  Placements goal;

  bool isReshuffle() const { return !goal.empty(); }
  /// Null if the step is local, a swap or a reshuffle.
  std::optional<comm::Exchange> getExchange() const;
  void applyTo(MutableArrayRef<Placement> placements) const;
};

/// An axis of size one takes no step. Between the steps a rank holds no larger a share of the
/// tensor than it does at one of the ends.
SmallVector<RedistributionStep, 4>
planRedistribution(const MeshShape &mesh, ArrayRef<Placement> from, ArrayRef<Placement> to);

} // namespace vmesh
