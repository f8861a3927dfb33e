//===- ChoosePlacements.cpp - The cheapest strategy for every node --------===//
//
// A node's options are the combinations of one strategy for each axis. While no node has many, all
// axes are decided together. Otherwise they are decided one at a time, with the others held, until
// that stops helping.
//
//===----------------------------------------------------------------------===//

#include "PlacementProblem.h"
#include "vmesh/Transforms/Placement/CostModel.h"
#include "vmesh/Transforms/Placement/EdgeExchange.h"
#include "vmesh/Transforms/Propagation/CostGraph.h"

#include <map>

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
static double getWork(const PlacementNode &node, const MeshShape &mesh, const Option &option,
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
    bytes += cost::getLocalBytes(mesh, cast<ShapedType>(value.getType()), placements);
    for (auto [factor, size] : llvm::zip_equal(dims, getShape(value)))
      localSizes[factor] = static_cast<double>(size);
  }
  if (llvm::none_of(signature.factors,
                    [](const Factor &f) { return f.kind == FactorKind::Reduced; }))
    return bytes * cost::kMemory;

  for (auto [axis, factor] : llvm::enumerate(getSplitFactors(node, option)))
    if (factor && counted & axisBit(axis))
      localSizes[*factor] = std::ceil(localSizes[*factor] / mesh.getAxisSize(axis));
  double steps = 1;
  for (auto [factor, size] : llvm::zip_equal(signature.factors, localSizes))
    if (factor.kind != FactorKind::Indexed)
      steps *= size;
  return bytes * cost::kMemory + steps * cost::kMultiplyAdd;
}

/// What the op itself sends, to split its scanned, moved and merged factors.
static double getExchangeCost(const PlacementNode &node, const MeshShape &mesh,
                              const Option &option) {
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
      double sliceBytes = cost::getLocalBytes(mesh, cast<ShapedType>(operand.getType()),
                                              getPlacements(node, option, port)) /
                          static_cast<double>(std::max<int64_t>(local, 1) * factor.units[0]);
      auto send = [&](double slices) { total += cost::kLatency + slices * sliceBytes; };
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

double getNodeCost(const PlacementNode &node, const MeshShape &mesh, const Option &option) {
  if (!node.op)
    return 0;
  return node.repeats * (getWork(node, mesh, option, node.sharesWorkOn) +
                         getWork(node, mesh, option, ~AxisSet{0}) * cost::kTieBreak +
                         getExchangeCost(node, mesh, option));
}

namespace {

class Search {
public:
  explicit Search(const PlacementProblem &problem)
      : problem(problem), choice(problem.nodes.size(), Option(problem.mesh.getNumAxes(), 0)) {}

  /// Decides the axes in `open` anew. Returns whether that lowered the cost.
  bool improve(AxisSet open) {
    CostGraph graph;
    std::vector<SmallVector<Option>> options;
    std::vector<unsigned> current;
    for (auto [node, held] : llvm::zip_equal(problem.nodes, choice)) {
      options.push_back(listOptions(node, problem.mesh, held, open));
      current.push_back(llvm::find(options.back(), held) - options.back().begin());
      std::vector<double> costs;
      for (const Option &option : options.back())
        costs.push_back(getNodeCost(node, problem.mesh, option));
      graph.addNode(std::move(costs));
    }
    for (const PlacementEdge &edge : problem.edges)
      graph.addEdge(edge.from.node, edge.to.node,
                    getEdgeCosts(edge, listPlacements(edge.from, options[edge.from.node]),
                                 listPlacements(edge.to, options[edge.to.node])));

    std::vector<unsigned> best = graph.solve();
    if (graph.evaluate(best) >= graph.evaluate(current))
      return false;
    for (auto [node, index] : llvm::enumerate(best))
      choice[node] = options[node][index];
    return true;
  }

  PlacementChoice takeChoice() { return std::move(choice); }

private:
  /// The placements at a port under each option, as positions in `known`.
  SmallVector<unsigned> listPlacements(Port port, ArrayRef<Option> options) {
    return llvm::map_to_vector(options, [&](const Option &option) {
      auto [entry, isNew] = positions.try_emplace(
          getPlacements(problem.nodes[port.node], option, port.index), known.size());
      if (isNew)
        known.push_back(entry->first);
      return entry->second;
    });
  }

  std::vector<double> getEdgeCosts(const PlacementEdge &edge, ArrayRef<unsigned> from,
                                   ArrayRef<unsigned> to) {
    auto &cache = costsByType[edge.type];
    std::vector<double> costs;
    for (unsigned source : from) {
      for (unsigned target : to) {
        auto [entry, isNew] = cache.try_emplace({source, target});
        if (isNew)
          entry->second = edge.type ? cost::ofRedistribution(problem.mesh, edge.type, known[source],
                                                             known[target])
                          : source == target ? 0
                                             : INFINITY;
        costs.push_back(entry->second * edge.repeats);
      }
    }
    return costs;
  }

  const PlacementProblem &problem;
  PlacementChoice choice;
  std::vector<Placements> known;
  std::map<Placements, unsigned> positions;
  DenseMap<Type, DenseMap<std::pair<unsigned, unsigned>, double>> costsByType;
};

} // namespace

PlacementChoice choosePlacements(const PlacementProblem &problem) {
  constexpr double kMaxJointOptions = 64;
  constexpr int kMaxRounds = 3;
  bool isSmall = llvm::all_of(problem.nodes, [](const PlacementNode &node) {
    double count = 1;
    for (const auto &strategies : node.strategies)
      count *= static_cast<double>(strategies.size());
    return count <= kMaxJointOptions;
  });

  Search search(problem);
  if (isSmall) {
    search.improve(~AxisSet{0});
    return search.takeChoice();
  }
  bool improved = true;
  for (int round = 0; round < kMaxRounds && std::exchange(improved, false); ++round)
    for (size_t axis : llvm::seq(problem.mesh.getNumAxes()))
      improved |= search.improve(axisBit(axis));
  return search.takeChoice();
}

} // namespace vmesh
