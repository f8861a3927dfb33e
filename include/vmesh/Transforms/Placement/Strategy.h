//===- Strategy.h - The ways to run an op on a mesh -----------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

/// What an op does along one mesh axis. It runs whole on every rank, or splits one factor, or runs
/// on the parts of a sum.
struct AxisStrategy {
  std::optional<unsigned> splitFactor;
  /// The placement that this gives each operand, and then each result.
  SmallVector<Placement, 4> placements;

  static AxisStrategy replicated(const Signature &signature);
  static AxisStrategy splitting(const Signature &signature, unsigned factor);
};

/// Every strategy that the signature allows along `axis`. The first splits no factor.
SmallVector<AxisStrategy> listAxisStrategies(const Signature &signature, size_t axis);

/// The axes that split `factor`. `splitFactors` has one entry for each axis.
AxisSet getAxesSplitting(ArrayRef<std::optional<unsigned>> splitFactors, unsigned factor);

/// The factor that each axis splits, for an op whose tensors all have sharded types. Null if no
/// strategy gives those types.
std::optional<SmallVector<std::optional<unsigned>>>
recoverSplitFactors(Operation *op, const Signature &signature, const MeshShape &mesh);

} // namespace vmesh
