//===- Strategy.cpp - The ways to run an op on a mesh ---------------------===//

#include "Strategy.h"

namespace vmesh {

AxisStrategy AxisStrategy::replicated(const Signature &signature) {
  AxisStrategy strategy;
  strategy.placements.resize(signature.operands.size() + signature.results.size());
  return strategy;
}

AxisStrategy AxisStrategy::splitting(const Signature &signature, unsigned factor) {
  const Factor &split = signature.factors[factor];
  auto place = [&](const DimFactors &dims, bool receivesParts) {
    if (const unsigned *found = llvm::find(dims, factor); found != dims.end())
      return Placement::shard(found - dims.begin());
    return receivesParts && split.kind != FactorKind::Parallel ? Placement::partial(split.combiner)
                                                               : Placement::replicate();
  };
  AxisStrategy strategy{factor, {}};
  for (auto [index, dims] : llvm::enumerate(signature.operands))
    strategy.placements.push_back(place(dims, signature.accumulator == index));
  for (const DimFactors &dims : signature.results)
    strategy.placements.push_back(place(dims, true));
  return strategy;
}

SmallVector<AxisStrategy> listAxisStrategies(const Signature &signature) {
  SmallVector<AxisStrategy> strategies = {AxisStrategy::replicated(signature)};
  for (auto [index, factor] : llvm::enumerate(signature.factors))
    if (factor.kind != FactorKind::Whole)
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

bool canSplitTogether(const Signature &signature, const MeshShape &mesh,
                      ArrayRef<std::optional<unsigned>> splitFactors) {
  for (auto [index, factor] : llvm::enumerate(signature.factors)) {
    if (!factor.sizeWithinDim)
      continue;
    AxisSet axes = 0;
    for (auto [axis, split] : llvm::enumerate(splitFactors))
      if (split == index)
        axes |= axisBit(axis);
    if (ShardGeometry::hasPadding(mesh, *factor.sizeWithinDim, axes))
      return false;
  }
  return true;
}

std::optional<SmallVector<std::optional<unsigned>>>
recoverSplitFactors(Operation *op, const Signature &signature, const MeshShape &mesh) {
  SmallVector<AxisStrategy> strategies = listAxisStrategies(signature);
  SmallVector<std::optional<unsigned>> splitFactors;
  for (size_t axis : llvm::seq(mesh.getNumAxes())) {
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
  if (!canSplitTogether(signature, mesh, splitFactors))
    return std::nullopt;
  return splitFactors;
}

} // namespace vmesh
