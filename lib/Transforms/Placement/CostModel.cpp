//===- CostModel.cpp - What propagation minimises -------------------------===//

#include "vmesh/Transforms/Placement/CostModel.h"

#include "vmesh/Transforms/Placement/Redistribution.h"

namespace vmesh {

CostModel CostModel::withLowLatency() const {
  CostModel low = *this;
  for (Hardware::Link &link : low.links)
    link.latency = 32 / link.bandwidth;
  return low;
}

double CostModel::ofSending(AxisSet axes, double bytes, double calls) const {
  Hardware::Link link = getLink(axes);
  return calls * link.latency + bytes / link.bandwidth;
}

double CostModel::ofMultiplyAdds(double count, Type element) const {
  return 2 * count / (isHalfWidthFloat(element) ? hardware.halfFlops : hardware.flops);
}

double CostModel::getLocalBytes(ShapedType type, ArrayRef<Placement> placements) const {
  SmallVector<int64_t> shape(type.getShape());
  for (auto [axis, placement] : llvm::enumerate(placements))
    if (placement.isShard())
      shape[placement.getDim()] =
          ShardGeometry::getPaddedSize(mesh, shape[placement.getDim()], axisBit(axis));
  return static_cast<double>(countElements(shape)) * getByteWidth(type.getElementType());
}

/// About how many a reshuffle takes: the old shards that a new one meets.
static double countRounds(const MeshShape &mesh, int64_t ndim, ArrayRef<Placement> from,
                          ArrayRef<Placement> to) {
  int64_t rounds = 1;
  for (int64_t dim : llvm::seq(ndim)) {
    int64_t before = 1, after = 1;
    for (auto [axis, source, target] : llvm::enumerate(from, to)) {
      before *= source == Placement::shard(dim) ? mesh.getAxisSize(axis) : 1;
      after *= target == Placement::shard(dim) ? mesh.getAxisSize(axis) : 1;
    }
    rounds *= llvm::divideCeilSigned(before, after);
  }
  return static_cast<double>(rounds);
}

double CostModel::ofRedistribution(ShapedType type, ArrayRef<Placement> from,
                                   ArrayRef<Placement> to) const {
  if (from == to)
    return 0;
  double tie = kTieBreak * ofSending(~AxisSet{0}, 1, 0), total = tie;
  Placements now(from);
  for (const RedistributionStep &step : planRedistribution(mesh, from, to)) {
    double before = getLocalBytes(type, now);
    double rounds = step.isReshuffle() ? countRounds(mesh, type.getRank(), now, step.goal) : 1;
    step.applyTo(now);
    double after = getLocalBytes(type, now);
    if (std::optional<comm::Exchange> exchange = step.getExchange())
      total += ofSending(step.axes, before * exchange->getShareSent(mesh.getGroupSize(step.axes))) +
               ofTouching(after);
    else if (step.isSwap || step.isReshuffle() || step.from.isShard())
      // A swap sends the buffer once. Padding a shard out to a partial value sends nothing now, but
      // leaves more to send later.
      total += ofSending(step.axes, after, rounds);
    else if (step.to.isPartial())
      total += after * tie;
  }
  return total;
}

} // namespace vmesh
