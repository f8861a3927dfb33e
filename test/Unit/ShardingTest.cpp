//===- ShardingTest.cpp - Redistribution plans and the cost graph ---------===//

#include "Choices.h"
#include "ModuleText.h"
#include "Settings.h"
#include "vmesh/Transforms/Placement/Redistribution.h"
#include "vmesh/Transforms/Propagation/CostGraph.h"

#include <gtest/gtest.h>

#include <cmath>

namespace vmesh::test {

using PlacementList = std::vector<Placement>;

/// Why `step` would change the value of a tensor that lies as `now`, or null.
static const char *findFault(const MeshShape &mesh, const PlacementList &now,
                             const RedistributionStep &step) {
  if (step.axes == 0 || step.from == step.to)
    return "does nothing";
  if (step.from.isPartial() && step.to.isPartial())
    return "changes the combiner";
  if (step.from.isShard() && step.to == Placement::partial(Combiner::Avg))
    return "pads an average, which has no identity";
  for (auto [axis, placement] : llvm::enumerate(now)) {
    if (step.axes & axisBit(axis)) {
      if (placement != step.from || mesh.getAxisSize(axis) == 1)
        return "starts from a placement that an axis does not have";
      continue;
    }
    if (step.axes % axisBit(axis) == 0 || mesh.getAxisSize(axis) == 1)
      continue;
    for (Placement moved : {step.from, step.to}) {
      if (moved.isShard() && placement == moved)
        return "moves chunks that a later axis has cut up";
      if (moved.isPartial() && placement.isPartial() && placement != moved)
        return "combines before a later axis's other combiner";
    }
  }
  return nullptr;
}

/// After a swap each rank must hold what its mirror image held before.
static const char *findFaultInSwap(const MeshShape &mesh, const PlacementList &now,
                                   const RedistributionStep &step) {
  std::vector<size_t> pair = mesh.listAxes(step.axes);
  if (pair.size() != 2 || mesh.getAxisSize(pair[0]) != mesh.getAxisSize(pair[1]))
    return "swaps axes that are not a pair of one size";
  PlacementList next = now;
  std::swap(next[pair[0]], next[pair[1]]);
  ShardGeometry before(mesh, Shape{13, 11}, now), after(mesh, Shape{13, 11}, next);
  for (int64_t rank : llvm::seq(mesh.getNumRanks())) {
    int64_t mirror = mesh.getGroup(
        rank, step.axes)[mesh.getCoordinate(rank, pair[1]) * mesh.getAxisSize(pair[0]) +
                         mesh.getCoordinate(rank, pair[0])];
    if (!llvm::equal(after.getShard(rank), before.getShard(mirror),
                     [](auto a, auto b) { return a.offset == b.offset && a.size == b.size; }))
      return "swaps shards that do not mirror each other";
  }
  return nullptr;
}

static const char *findFaultInReshuffle(const MeshShape &mesh, const PlacementList &now,
                                        const RedistributionStep &step) {
  ShardGeometry before(mesh, Shape{13, 11}, now), after(mesh, Shape{13, 11}, step.goal);
  for (int64_t dim : {0, 1})
    if (AxisSet first = before.getAxesSplitting(dim), second = after.getAxesSplitting(dim);
        first != second && (first | second) & ~step.axes)
      return "reshuffles a dim without an axis that splits it";
  for (size_t axis : mesh.listAxes(step.axes))
    if (now[axis].isPartial() || step.goal[axis].isPartial())
      return "reshuffles a partial value";
  return nullptr;
}

static const char *findFaultInPlan(const MeshShape &mesh, PlacementList now,
                                   const PlacementList &goal) {
  auto countChanges = [&] {
    return llvm::count_if(llvm::seq(now.size()), [&](size_t axis) {
      return now[axis] != goal[axis] && mesh.getAxisSize(axis) > 1;
    });
  };
  auto steps = planRedistribution(mesh, now, goal);
  if (countChanges() == 0 && !steps.empty())
    return "moves what is in place";
  int64_t sides = 1 + llvm::count_if(steps, std::mem_fn(&RedistributionStep::isReshuffle));
  if (llvm::count_if(steps, [](const auto &step) { return !step.isSwap; }) >
      2 * sides * std::ssize(now))
    return "moves an axis more than twice on one side of a reshuffle";
  auto getShare = [&](const PlacementList &placements) {
    return countElements(ShardGeometry(mesh, Shape{24, 24}, placements).getPaddedShape());
  };
  int64_t most = std::max(getShare(now), getShare(goal));
  for (const RedistributionStep &step : steps) {
    auto check = step.isSwap          ? findFaultInSwap
                 : step.isReshuffle() ? findFaultInReshuffle
                                      : findFault;
    if (const char *fault = check(mesh, now, step))
      return fault;
    step.applyTo(now);
    if (getShare(now) > most)
      return "gathers more than either end holds";
  }
  return countChanges() == 0 ? nullptr : "misses its goal";
}

TEST(Redistribution, ReachesItsGoalByLegalSteps) {
  std::vector<PlacementList> all =
      listProduct(std::vector(3, listPlacements({ElementType::F32, {8, 8}})));
  for (const MeshShape &mesh :
       {MeshShape(Shape{2, 3, 2}), MeshShape(Shape{2, 1, 2}), MeshShape(Shape{2, 2, 2})})
    for (const PlacementList &from : all)
      for (const PlacementList &to : all)
        if (const char *fault = findFaultInPlan(mesh, from, to))
          FAIL() << formatPlacements(from) << " to " << formatPlacements(to) << " " << fault;
}

TEST(Redistribution, AxesThatMakeTheSameChangeShareOneStep) {
  std::vector options = {Placement::replicate(), Placement::shard(0), Placement::shard(1),
                         Placement::partial(Combiner::Sum)};
  for (Placement from : options)
    for (Placement to : options) {
      auto steps = planRedistribution(MeshShape(Shape{2, 3}), {from, from}, {to, to});
      EXPECT_EQ(steps.size(), from == to ? 0U : 1U) << from.str() << " to " << to.str();
    }
}

namespace {

/// A graph with whole costs, so that totals are exact, and its own way to add them up.
class DrawnGraph {
public:
  DrawnGraph(Choices &choose, unsigned numNodes, int edgePercent) {
    auto drawCosts = [&](size_t count) {
      std::vector<double> costs(count);
      std::ranges::generate(costs, [&] { return choose.below(20); });
      return costs;
    };
    for (unsigned node : llvm::seq(numNodes)) {
      graph.addNode(nodes.emplace_back(drawCosts(choose.between(1, 4))));
      for (unsigned other : llvm::seq(node))
        // A pair may have two edges, either way round.
        for (auto [first, second] : {std::pair(node, other), std::pair(other, node)})
          if (choose.chance(edgePercent)) {
            edges.push_back({first, second, drawCosts(nodes[first].size() * nodes[second].size())});
            graph.addEdge(first, second, edges.back().costs);
          }
    }
  }

  double getTotal(const std::vector<unsigned> &options) const {
    double total = 0;
    for (auto [costs, option] : llvm::zip_equal(nodes, options))
      total += costs.at(option);
    for (const auto &[first, second, costs] : edges)
      total += costs.at(options[first] * nodes[second].size() + options[second]);
    return total;
  }

  double getLeastTotal() const {
    std::vector<std::vector<unsigned>> options;
    for (const std::vector<double> &costs : nodes)
      llvm::append_range(options.emplace_back(), llvm::seq<unsigned>(costs.size()));
    double least = INFINITY;
    for (const std::vector<unsigned> &each : listProduct(options))
      least = std::min(least, getTotal(each));
    return least;
  }

  CostGraph graph;

private:
  struct Edge {
    unsigned first, second;
    std::vector<double> costs;
  };
  std::vector<std::vector<double>> nodes;
  std::vector<Edge> edges;
};

} // namespace

TEST(CostGraph, IsExactWithinItsBudget) {
  Choices choose(getSettings().seed);
  for (int round = 0; round < 240; ++round) {
    DrawnGraph drawn(choose, round % 8, 10 + round / 4);
    std::vector<unsigned> answer = drawn.graph.solve();
    ASSERT_EQ(drawn.getTotal(answer), drawn.getLeastTotal()) << "in round " << round;
    ASSERT_EQ(drawn.graph.evaluate(answer), drawn.getTotal(answer));
  }
}

TEST(CostGraph, StaysNearTheLeastWithATinyBudget) {
  Choices choose(getSettings().seed);
  for (size_t budget : {0, 4, 16}) {
    double found = 0, least = 0;
    for (int round = 0; round < 60; ++round) {
      DrawnGraph drawn(choose, 8, 40);
      std::vector<unsigned> answer = drawn.graph.solve(budget);
      ASSERT_EQ(answer, drawn.graph.solve(budget));
      found += drawn.getTotal(answer);
      least += drawn.getLeastTotal();
    }
    EXPECT_LT(found, 1.1 * least) << "with a budget of " << budget;
  }
}

} // namespace vmesh::test
