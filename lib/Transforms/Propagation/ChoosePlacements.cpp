//===- ChoosePlacements.cpp - The cheapest strategy for every node --------===//
//
// 1. Search among the strategies that hints suggest, with next to no latency. That plan settles
//    where the results lie, and which axes communicate.
// 2. If it sends more than a few latencies' worth, search on from there among all strategies, with
//    the real latency. An axis that splits something and sends nothing, as a batch's does, stays as
//    it is. A price on memory, or arguments to choose, also call for this step.
//
//===----------------------------------------------------------------------===//

#include "Search.h"
#include "vmesh/Transforms/Placement/Redistribution.h"

#include "llvm/Support/SaveAndRestore.h"

namespace vmesh {

constexpr AxisSet kAllAxes = ~AxisSet{0};
constexpr size_t kSmallTables = 1 << 14, kLargeTables = 1 << 16;

static double countMostOptions(const PlacementProblem &problem) {
  double most = 1;
  for (const PlacementNode &node : problem.nodes) {
    double count = 1;
    for (const auto &strategies : node.strategies)
      count *= static_cast<double>(strategies.size());
    most = std::max(most, count);
  }
  return most;
}

/// One at a time, with the others held, until that stops helping.
static void improveEachAxis(Search &search, ArrayRef<size_t> order, size_t budget) {
  constexpr size_t kMaxRounds = 3;
  for (size_t turn = 0, settled = 0; turn < kMaxRounds * order.size() && settled < order.size();
       ++turn)
    settled = search.improve(axisBit(order[turn % order.size()]), budget) ? 1 : settled + 1;
}

static PlacementChoice chooseAmongHints(PlacementProblem &problem) {
  constexpr double kMaxJointOptions = 64;
  llvm::SaveAndRestore low(problem.costs, problem.costs.withLowLatency());
  PlacementChoice choice(problem.nodes.size(), Option(problem.costs.mesh.getNumAxes(), 0));
  Search search(problem, choice, /*isThorough=*/false);
  if (countMostOptions(problem) <= kMaxJointOptions)
    search.improve(kAllAxes, kSmallTables);
  else
    improveEachAxis(search, problem.costs.mesh.listAxes(kAllAxes), kSmallTables);
  return choice;
}

static void chooseAmongAll(const PlacementProblem &problem, PlacementChoice &choice, AxisSet axes,
                           ArrayRef<size_t> order) {
  // These bound the entries of the edges' tables, and of those that eliminating the nodes makes.
  constexpr double kMostPairs = 1e7, kMostEntries = 5e8;
  Search search(problem, choice, /*isThorough=*/true);
  auto size = static_cast<double>(search.getSize());
  auto budget =
      static_cast<size_t>(std::clamp<double>(kMostEntries / size, kSmallTables, kLargeTables));
  improveEachAxis(search, order, budget);
  if (llvm::popcount(axes) == 1 || size * std::pow(countMostOptions(problem), 2) > kMostPairs)
    return;
  bool isSmall = size <= 64;
  if (search.improve(axes, isSmall ? budget : kSmallTables, /*holdsProducts=*/!isSmall))
    improveEachAxis(search, order, budget);
}

namespace {

/// What a plan does with the mesh.
struct Usage {
  Usage(const PlacementProblem &problem, const PlacementChoice &choice) {
    CostModel low = problem.costs.withLowLatency();
    for (auto [node, option] : llvm::zip_equal(problem.nodes, choice)) {
      AxisSet own = 0;
      for (auto [axis, strategies] : llvm::enumerate(node.strategies))
        if (!llvm::all_of(strategies[option[axis]].placements,
                          std::mem_fn(&Placement::isReplicate)))
          own |= axisBit(axis);
      placed |= own;
      for (size_t axis : low.mesh.listAxes(node.op ? own : 0)) {
        std::optional<unsigned> factor = node.strategies[axis][option[axis]].splitFactor;
        if (!factor || (node.signature.factors[*factor].kind == FactorKind::Parallel &&
                        !node.signature.factors[*factor].sizeWithinDim))
          continue;
        Option alone(option.size(), 0);
        alone[axis] = option[axis];
        if (getExchangeCost(node, low, alone) > 0)
          add(axisBit(axis), node.repeats * getExchangeCost(node, low, option));
      }
    }
    auto at = [&](Port port) {
      return getPlacements(problem.nodes[port.node], choice[port.node], port.index);
    };
    for (const PlacementEdge &edge : problem.edges) {
      Placements from = at(edge.from), to = at(edge.to);
      if (from == to || !edge.type)
        continue;
      AxisSet axes = 0;
      for (const RedistributionStep &step : planRedistribution(low.mesh, from, to))
        axes |= step.getExchange() || step.isSwap || step.isReshuffle() ? step.axes : 0;
      if (axes)
        add(axes, getEdgeCost(edge, low, from, to));
    }
  }

  void add(AxisSet axes, double time) {
    talking |= axes;
    seconds += time;
  }

  /// The axes along which something is split or partial, and those that communicate.
  AxisSet placed = 0, talking = 0;
  /// Of all that is sent, with next to no latency.
  double seconds = 0;
};

} // namespace

PlacementChoice choosePlacements(PlacementProblem &problem, double memoryPrice, bool keepsToHints) {
  constexpr double kFewLatencies = 4, kWorthwhile = 0.96, kClearlyLess = 0.999;
  PlacementChoice hinted = chooseAmongHints(problem);
  const MeshShape &mesh = problem.costs.mesh;
  Usage usage(problem, hinted);
  bool isFree = problem.choosesArguments(), isPressed = isFree || memoryPrice > 0;
  if (!isFree && (keepsToHints ||
                  (!isPressed &&
                   usage.seconds <= kFewLatencies * problem.costs.getLink(usage.talking).latency)))
    return hinted;

  AxisSet axes = 0;
  for (size_t axis : mesh.listAxes(isFree ? kAllAxes : usage.talking | ~usage.placed))
    axes |= mesh.getAxisSize(axis) > 1 ? axisBit(axis) : 0;
  problem.widen(axes);
  problem.tieWrites();
  if (!isPressed)
    problem.pinResults(hinted);
  problem.priceMemory(memoryPrice);
  for (PlacementNode &node : problem.nodes)
    node.sharesWorkOn |= isPressed ? axes : usage.talking;

  PlacementChoice choice = hinted;
  std::vector<size_t> order = mesh.listAxes(axes);
  chooseAmongAll(problem, choice, axes, order);
  // A new split may have to be shuffled with that of an axis which was held, unless that follows.
  if (AxisSet drawnIn = Usage(problem, choice).talking & ~axes)
    chooseAmongAll(problem, choice, axes | drawnIn, mesh.listAxes(drawnIn));
  // From nothing, the axis that goes first takes the best split, whichever would make more of it.
  if (isPressed && order.size() > 1) {
    PlacementChoice other = hinted;
    std::ranges::reverse(order);
    chooseAmongAll(problem, other, axes, order);
    if (getTotalCost(problem, other) < kClearlyLess * getTotalCost(problem, choice))
      choice = std::move(other);
  }
  // Where what the user has split needs no call, not even a budget brings one.
  if (!isFree && usage.placed && !usage.talking && Usage(problem, choice).talking)
    return hinted;
  // For less, the calls that the user would expect are better.
  bool gains = isPressed ||
               getTotalCost(problem, choice) < kWorthwhile * getTotalCost(problem, hinted) ||
               Usage(problem, choice).seconds < kWorthwhile * usage.seconds;
  return gains ? choice : hinted;
}

} // namespace vmesh
