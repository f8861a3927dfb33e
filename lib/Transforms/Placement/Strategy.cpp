//===- Strategy.cpp - The ways to run an op on a mesh ---------------------===//

#include "vmesh/Transforms/Placement/Strategy.h"

namespace vmesh {

AxisStrategy AxisStrategy::replicated(const Signature &signature) {
  AxisStrategy strategy;
  strategy.placements.resize(signature.operands.size() + signature.results.size());
  return strategy;
}

AxisStrategy AxisStrategy::splitting(const Signature &signature, unsigned factor) {
  const Factor &split = signature.factors[factor];
  bool leavesParts = split.kind == FactorKind::Reduced || split.kind == FactorKind::Indexed;
  auto place = [&](const DimFactors &dims, bool receivesParts) {
    if (const unsigned *found = llvm::find(dims, factor); found != dims.end())
      return Placement::shard(found - dims.begin());
    return receivesParts && leavesParts ? Placement::partial(split.combiner)
                                        : Placement::replicate();
  };
  AxisStrategy strategy{factor, {}};
  for (auto [index, dims] : llvm::enumerate(signature.operands))
    strategy.placements.push_back(place(dims, signature.accumulator == index));
  for (const DimFactors &dims : signature.results)
    strategy.placements.push_back(place(dims, true));
  return strategy;
}

AxisSet getAxesSplitting(ArrayRef<std::optional<unsigned>> splitFactors, unsigned factor) {
  AxisSet axes = 0;
  for (auto [axis, split] : llvm::enumerate(splitFactors))
    if (split == factor)
      axes |= axisBit(axis);
  return axes;
}

SmallVector<AxisStrategy> listAxisStrategies(const Signature &signature, size_t axis) {
  for (const PinnedAxis &pinned : signature.pinnedAxes)
    if (pinned.axis == axis)
      return {AxisStrategy{std::nullopt, {pinned.placements.begin(), pinned.placements.end()}}};
  SmallVector<AxisStrategy> strategies = {AxisStrategy::replicated(signature)};
  for (auto [index, factor] : llvm::enumerate(signature.factors))
    if (factor.canBeSplit())
      strategies.push_back(AxisStrategy::splitting(signature, index));
  for (ArrayRef<unsigned> linear : signature.linearSets) {
    for (Combiner combiner : {Combiner::Sum, Combiner::Avg}) {
      AxisStrategy &onParts = strategies.emplace_back(AxisStrategy::replicated(signature));
      for (auto [index, placement] : llvm::enumerate(onParts.placements))
        if (index >= signature.operands.size() || llvm::is_contained(linear, index))
          placement = Placement::partial(combiner);
    }
  }
  return strategies;
}

std::optional<SmallVector<std::optional<unsigned>>>
recoverSplitFactors(Operation *op, const Signature &signature, const MeshShape &mesh) {
  SmallVector<std::optional<unsigned>> splitFactors;
  for (size_t axis : llvm::seq(mesh.getNumAxes())) {
    SmallVector<AxisStrategy> strategies = listAxisStrategies(signature, axis);
    SmallVector<Placement, 4> placements;
    for (Type type : llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
      placements.push_back(cast<ShardedTensorType>(type).getPlacements()[axis]);
    auto *match = llvm::find_if(strategies, [&](const AxisStrategy &strategy) {
      return strategy.placements == placements;
    });
    if (match == strategies.end())
      return std::nullopt;
    splitFactors.push_back(match->splitFactor);
  }
  return splitFactors;
}

} // namespace vmesh
