//===- CostModel.cpp - What propagation minimises -------------------------===//

#include "vmesh/Transforms/Placement/CostModel.h"

#include "vmesh/Transforms/Placement/Redistribution.h"

namespace vmesh::cost {

double getLocalBytes(const MeshShape &mesh, ShapedType type, ArrayRef<Placement> placements) {
  SmallVector<int64_t> shape(type.getShape());
  for (auto [axis, placement] : llvm::enumerate(placements))
    if (placement.isShard())
      shape[placement.getDim()] =
          ShardGeometry::getPaddedSize(mesh, shape[placement.getDim()], axisBit(axis));
  return static_cast<double>(countElements(shape)) * getByteWidth(type.getElementType());
}

double ofRedistribution(const MeshShape &mesh, ShapedType type, ArrayRef<Placement> from,
                        ArrayRef<Placement> to) {
  if (from == to)
    return 0;
  double total = kTieBreak;
  Placements now(from);
  for (const RedistributionStep &step : planRedistribution(mesh, from, to)) {
    double before = getLocalBytes(mesh, type, now);
    step.applyTo(now);
    double after = getLocalBytes(mesh, type, now);
    if (std::optional<comm::Exchange> exchange = step.getExchange())
      total += kLatency + before * exchange->getShareSent(mesh.getGroupSize(step.axes)) +
               after * kMemory;
    else if (step.isSwap || step.from.isShard())
      // A swap sends the buffer once. Padding a shard out to a partial value sends nothing now, but
      // leaves more to send later.
      total += kLatency + after;
    else if (step.to.isPartial())
      total += after * kTieBreak;
  }
  return total;
}

} // namespace vmesh::cost
