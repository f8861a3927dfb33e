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

  /// Null if the step is local.
  std::optional<comm::Exchange> getExchange() const;
};

/// An axis of size one takes no step.
SmallVector<RedistributionStep, 4>
planRedistribution(const MeshShape &mesh, ArrayRef<Placement> from, ArrayRef<Placement> to);

} // namespace vmesh
