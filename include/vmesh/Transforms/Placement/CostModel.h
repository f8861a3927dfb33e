//===- CostModel.h - What propagation minimises ---------------------------===//

#pragma once

#include "vmesh/Transforms/Placement/Hardware.h"

namespace vmesh {

/// In seconds, for one rank.
struct CostModel : Machine {
  /// Scales costs that only choose between plans which are otherwise equal.
  static constexpr double kTieBreak = 1e-6;

  /// With a latency of 32 bytes' time. A small program then gets the plan that its large version
  /// would, and does not gather a tensor whole to save one call.
  CostModel withLowLatency() const;

  /// The size of one rank's buffer.
  double getLocalBytes(ShapedType type, ArrayRef<Placement> placements) const;

  double ofSending(AxisSet axes, double bytes, double calls = 1) const;
  /// Of bytes that an op reads or writes. Most of them never reach memory, once ops are fused.
  double ofTouching(double bytes) const { return bytes / 4 / hardware.memoryBandwidth; }
  double ofMultiplyAdds(double count, Type element) const;
  double ofRedistribution(ShapedType type, ArrayRef<Placement> from, ArrayRef<Placement> to) const;
};

} // namespace vmesh
