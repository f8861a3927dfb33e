//===- PlacementCosts.cpp - The time that a choice of placements takes ----===//

#include "PlacementProblem.h"
#include "vmesh/Transforms/Placement/EdgeExchange.h"

namespace vmesh {

static SmallVector<std::optional<unsigned>, 4> getSplitFactors(const PlacementNode &node,
                                                               ArrayRef<unsigned> option) {
  SmallVector<std::optional<unsigned>, 4> factors;
  for (auto [strategies, index] : llvm::zip_equal(node.strategies, option))
    factors.push_back(strategies[index].splitFactor);
  return factors;
}

SmallVector<Option> listOptions(const PlacementNode &node, const MeshShape &mesh,
                                const Option &held, AxisSet open) {
  SmallVector<Option> options = {held};
  for (size_t axis : mesh.listAxes(open)) {
    SmallVector<Option> extended;
    for (Option option : options) {
      for (option[axis] = 0; option[axis] < node.strategies[axis].size(); ++option[axis])
        extended.push_back(option);
    }
    options = std::move(extended);
  }
  return options;
}

/// One rank's work on the op, if only the axes in `counted` split it.
static double getWork(const PlacementNode &node, const CostModel &costs, const Option &option,
                      AxisSet counted) {
  const Signature &signature = node.signature;
  SmallVector<double, 8> localSizes(signature.factors.size(), 1);
  double bytes = 0;
  unsigned port = 0;
  for (auto [value, dims] :
       llvm::zip_equal(llvm::concat<Value>(node.op->getOperands(), node.op->getResults()),
                       llvm::concat<const DimFactors>(signature.operands, signature.results))) {
    Placements placements = getPlacements(node, option, port++);
    for (auto [axis, placement] : llvm::enumerate(placements))
      if (!(counted & axisBit(axis)))
        placement = Placement::replicate();
    bytes += costs.getLocalBytes(cast<ShapedType>(value.getType()), placements);
    for (auto [factor, size] : llvm::zip_equal(dims, getShape(value)))
      localSizes[factor] = static_cast<double>(size);
  }
  if (signature.nests.empty() && llvm::none_of(signature.factors, [](const Factor &f) {
        return f.kind == FactorKind::Reduced;
      }))
    return costs.ofTouching(bytes);

  for (auto [axis, factor] : llvm::enumerate(getSplitFactors(node, option)))
    if (factor && counted & axisBit(axis))
      localSizes[*factor] = std::ceil(localSizes[*factor] / costs.mesh.getAxisSize(axis));
  double steps = 1;
  for (auto [factor, size] : llvm::zip_equal(signature.factors, localSizes))
    if (factor.kind != FactorKind::Indexed)
      steps *= size;
  if (!signature.nests.empty())
    steps = 0;
  for (const DimFactors &nest : signature.nests) {
    double own = 1;
    for (unsigned factor : nest)
      own *= localSizes[factor];
    steps += own;
  }
  return costs.ofTouching(bytes) +
         costs.ofMultiplyAdds(steps, getElementType(node.op->getOperand(0)));
}

/// What the op itself sends, to split its scanned, moved and merged factors.
double getExchangeCost(const PlacementNode &node, const CostModel &costs, const Option &option) {
  const MeshShape &mesh = costs.mesh;
  const Signature &signature = node.signature;
  SmallVector<std::optional<unsigned>, 4> splitFactors = getSplitFactors(node, option);
  double total = 0;
  for (auto [index, factor] : llvm::enumerate(signature.factors)) {
    AxisSet axes = getAxesSplitting(splitFactors, index);
    auto peers = static_cast<double>(mesh.getGroupSize(axes) - 1);
    bool hasEdges = EdgeExchange::isNeeded(mesh, axes, factor);
    if (peers == 0 ||
        !(hasEdges || factor.kind == FactorKind::Scanned || factor.kind == FactorKind::Merged))
      continue;
    for (auto [port, operand, dims] : llvm::enumerate(node.op->getOperands(), signature.operands)) {
      int64_t dim = llvm::find(dims, index) - dims.begin();
      int64_t resultDim = factor.sizeWithinDim ? llvm::find(signature.results[0], index) -
                                                     signature.results[0].begin()
                                               : dim;
      int64_t size = getShape(operand)[dim];
      int64_t resultSize = getShape(node.op->getResult(0))[resultDim];
      int64_t local = ShardGeometry::getPaddedSize(mesh, size, axes);
      double sliceBytes = costs.getLocalBytes(cast<ShapedType>(operand.getType()),
                                              getPlacements(node, option, port)) /
                          static_cast<double>(std::max<int64_t>(local, 1) * factor.units[0]);
      auto send = [&](double slices) { total += costs.ofSending(axes, slices * sliceBytes); };
      if (!hasEdges) {
        send(peers * (factor.kind == FactorKind::Scanned ? 1 : std::min(local, resultSize)));
        continue;
      }
      // Elements that go further than to a few neighbours are no longer edges.
      constexpr size_t kMaxPieces = 16;
      EdgeExchange edges(mesh, axes, factor, port, size, resultSize, kMaxPieces);
      if (!edges.isComplete)
        return INFINITY;
      for (const EdgeExchange::Piece &piece : edges.pieces)
        if (piece.distance != 0 || edges.isMirrored)
          send(piece.width);
    }
  }
  return total;
}

double getNodeCost(const PlacementNode &node, const CostModel &costs, const Option &option) {
  double total = 0;
  for (auto [port, type, price] : node.held)
    total += price * costs.getLocalBytes(type, getPlacements(node, option, port));
  if (!node.op)
    return total;
  return total + node.repeats * (getWork(node, costs, option, node.sharesWorkOn) +
                                 getWork(node, costs, option, ~AxisSet{0}) * CostModel::kTieBreak +
                                 getExchangeCost(node, costs, option));
}

double getEdgeCost(const PlacementEdge &edge, const CostModel &costs, ArrayRef<Placement> from,
                   ArrayRef<Placement> to) {
  if (!edge.type)
    return from == to ? 0 : INFINITY;
  double once = edge.repeats * costs.ofRedistribution(edge.type, from, to);
  if (edge.price == 0 || (edge.isOfArgument && from == to))
    return once;
  double asMade = edge.isOfArgument ? 0 : edge.price * costs.getLocalBytes(edge.type, from);
  return once + std::min(edge.price * costs.getLocalBytes(edge.type, to), asMade + once);
}

double getTotalCost(const PlacementProblem &problem, const PlacementChoice &choice) {
  auto at = [&](Port port) {
    return getPlacements(problem.nodes[port.node], choice[port.node], port.index);
  };
  double total = 0;
  for (auto [node, option] : llvm::zip_equal(problem.nodes, choice))
    total += getNodeCost(node, problem.costs, option);
  for (const PlacementEdge &edge : problem.edges)
    total += getEdgeCost(edge, problem.costs, at(edge.from), at(edge.to));
  return total;
}

} // namespace vmesh
