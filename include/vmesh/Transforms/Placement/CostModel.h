//===- CostModel.h - What propagation minimises ---------------------------===//
//
// The unit is the time it takes a rank to send one byte.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshTypes.h"

namespace vmesh::cost {

/// Far below a real network's latency, on purpose: a small test program then gets the plan that its
/// large version would, and does not gather a tensor whole to save one call.
constexpr double kLatency = 32;
/// For each byte of memory that a rank reads or writes.
constexpr double kMemory = 0.05;
constexpr double kMultiplyAdd = 0.02;
/// Scales costs that only choose between plans which are otherwise equal.
constexpr double kTieBreak = 1e-6;

/// The size of one rank's buffer.
double getLocalBytes(const MeshShape &mesh, ShapedType type, ArrayRef<Placement> placements);

double ofRedistribution(const MeshShape &mesh, ShapedType type, ArrayRef<Placement> from,
                        ArrayRef<Placement> to);

} // namespace vmesh::cost
