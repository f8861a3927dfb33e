//===- OptimalPlanTest.cpp - Propagation's plan beside the best there is --===//
//
// Propagation tries only the strategies that its hints suggest, and bounds its search among them.
// Brute force tries all combinations: first of those, and then of every strategy of every op and
// every placement of every shared value. docs/architecture.md says why the second may be cheaper.
//
//===----------------------------------------------------------------------===//

#include "../../lib/Transforms/Propagation/PlacementProblem.h"
#include "ProgramBuilder.h"
#include "Settings.h"
#include "vmesh/ExecutionEngine/Executable.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Placement/CostModel.h"

#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

namespace vmesh::test {

static double getEdgeCost(const PlacementProblem &problem, const PlacementEdge &edge,
                          const PlacementChoice &choice) {
  auto at = [&](Port port) {
    return getPlacements(problem.nodes[port.node], choice[port.node], port.index);
  };
  return edge.repeats * cost::ofRedistribution(problem.mesh, edge.type, at(edge.from), at(edge.to));
}

static double getTotalCost(const PlacementProblem &problem, const PlacementChoice &choice) {
  double total = 0;
  for (auto [node, option] : llvm::zip_equal(problem.nodes, choice))
    total += getNodeCost(node, problem.mesh, option);
  for (const PlacementEdge &edge : problem.edges)
    total += getEdgeCost(problem, edge, choice);
  return total;
}

/// Whether the program itself limits where `value` may lie.
static bool isConstrained(Value value) {
  if (value.getDefiningOp<KeepBatchOp>())
    return llvm::all_of(value.getUsers(), llvm::IsaPred<func::ReturnOp>);
  return isa<ShardedTensorType>(value.getType()) || value.getDefiningOp<ConstrainOp>();
}

static PlacementProblem allowEverything(PlacementProblem problem) {
  auto open = [&](Value value, Port port) {
    for (auto &strategies : problem.nodes[port.node].strategies) {
      strategies.clear();
      for (Placement placement : listPlacements(toArrayType(value.getType())))
        strategies.push_back({std::nullopt, {placement}});
    }
  };
  for (auto [value, port] : problem.producers)
    if (!problem.nodes[port.node].op && !isConstrained(value))
      open(value, port);
  for (auto [value, port] : problem.sharedAt)
    open(value, port);
  for (PlacementNode &node : problem.nodes)
    for (auto [axis, strategies] : llvm::enumerate(node.strategies))
      if (node.op)
        strategies = listAxisStrategies(node.signature, axis);
  return problem;
}

namespace {

/// Tries every option of every node, and leaves a branch once it costs as much as the best so far.
class BruteForce {
public:
  BruteForce(const PlacementProblem &problem, double bound)
      : problem(problem), choice(problem.nodes.size()), best(bound) {}

  /// Null if the program is too large.
  std::optional<double> findLeastCost() {
    descend(0, 0);
    return stepsLeft > 0 ? std::optional(best) : std::nullopt;
  }

private:
  void descend(size_t index, double cost) {
    if (index == choice.size()) {
      best = cost;
      return;
    }
    const PlacementNode &node = problem.nodes[index];
    for (const Option &option :
         listOptions(node, problem.mesh, Option(problem.mesh.getNumAxes()), ~AxisSet{0})) {
      if (--stepsLeft <= 0)
        return;
      choice[index] = option;
      double total = cost + getNodeCost(node, problem.mesh, option);
      for (const PlacementEdge &edge : problem.edges)
        if (std::max(edge.from.node, edge.to.node) == index)
          total += getEdgeCost(problem, edge, choice);
      if (total < best)
        descend(index + 1, total);
    }
  }

  const PlacementProblem &problem;
  PlacementChoice choice;
  double best;
  int64_t stepsLeft = 50'000;
};

} // namespace

/// Calls `judge` with drawn programs that are small enough, until it has judged `count` of them.
static void
forSmallPrograms(uint64_t count,
                 function_ref<bool(const PlacementProblem &, double, StringRef)> judge) {
  constexpr size_t kMaxNodes = 12;
  uint64_t numJudged = 0, numCostly = 0;
  for (uint64_t seed = getSettings().seed; numJudged < count; ++seed) {
    Choices choices(seed);
    DrawnProgram drawn = ProgramBuilder::drawProgram(choices);
    std::string source = drawn.onMesh(drawn.mesh).text;
    if (drawn.needsItsMesh || source.size() > 2000)
      continue;
    auto module = parseSourceString<ModuleOp>(source, &getContext());
    PassManager passes(&getContext());
    buildSpmdPipeline(passes, {.fallback = "ignore"}, Stage::Batched);
    passes.addPass(createFoldPass());
    passes.addPass(createDecomposeSplitsPass());
    ASSERT_TRUE(module && succeeded(passes.run(*module))) << source;
    FlowGraph flow(module->lookupSymbol<func::FuncOp>("main"));
    PlacementProblem problem(flow, MeshShape(drawn.mesh));
    if (problem.nodes.size() > kMaxNodes ||
        llvm::any_of(flow.ops, llvm::IsaPred<ControlOpInterface>))
      continue;
    double chosen = getTotalCost(problem, choosePlacements(problem));
    if (!judge(problem, chosen, "with --seed=" + std::to_string(seed) + "\n" + source))
      continue;
    ++numJudged;
    numCostly += chosen >= cost::kLatency;
  }
  EXPECT_GE(numCostly, count / 10) << "too few of the programs had anything to choose";
}

/// The slack is for the costs that only break ties.
static double getRatio(double chosen, double least) { return chosen / (least + 0.01); }

TEST(OptimalPlan, CostsAtMostFivePercentMoreThanBruteForce) {
  double worst = 1;
  forSmallPrograms(getSettings().programs * 2,
                   [&](const PlacementProblem &problem, double chosen, StringRef source) {
                     std::optional<double> least = BruteForce(problem, chosen).findLeastCost();
                     double ratio = getRatio(chosen, least.value_or(chosen));
                     EXPECT_LE(ratio, 1.05) << source.str();
                     worst = std::max(worst, ratio);
                     return least.has_value();
                   });
  if (getSettings().isLongRun)
    std::cout << "the worst ratio is " << worst << "\n";
}

TEST(OptimalPlan, HintsRarelyHideACheaperPlan) {
  // A smaller sample falls short by chance whenever the table of ops changes.
  uint64_t count = std::max<uint64_t>(getSettings().programs * 2, 240), numNear = 0;
  double worst = 1;
  forSmallPrograms(count, [&](const PlacementProblem &problem, double chosen, StringRef) {
    PlacementProblem everything = allowEverything(problem);
    std::optional<double> least = BruteForce(everything, chosen).findLeastCost();
    if (least) {
      numNear += getRatio(chosen, *least) <= 1.05;
      worst = std::max(worst, getRatio(chosen, *least));
    }
    return least.has_value();
  });
  EXPECT_GE(numNear, count * 3 / 4);
  if (getSettings().isLongRun)
    std::cout << numNear << " of " << count << " are within 1.05, and the worst is " << worst
              << "\n";
}

} // namespace vmesh::test
