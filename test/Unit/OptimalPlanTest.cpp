//===- OptimalPlanTest.cpp - Propagation's plan beside the best there is --===//
//
// Brute force tries every strategy of every op and every placement of every shared value. It keeps
// to what a user is promised: the arguments and results lie where they do, and an axis that splits
// something without a word stays so. The links are so quick that these small programs are searched
// as large ones are.
//
//===----------------------------------------------------------------------===//

#include "../../lib/Transforms/Propagation/PlacementProblem.h"
#include "ProgramBuilder.h"
#include "Settings.h"
#include "vmesh/ExecutionEngine/Executable.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Placement/Redistribution.h"

#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

namespace vmesh::test {

static Placements getChosen(const PlacementProblem &problem, const PlacementChoice &choice,
                            Port port) {
  return getPlacements(problem.nodes[port.node], choice[port.node], port.index);
}

static double getCost(const PlacementProblem &problem, const PlacementEdge &edge,
                      const PlacementChoice &choice) {
  return getEdgeCost(edge, problem.costs, getChosen(problem, choice, edge.from),
                     getChosen(problem, choice, edge.to));
}

/// Those along which something is placed, and nothing is sent.
static AxisSet findSilentAxes(const PlacementProblem &problem, const PlacementChoice &choice) {
  AxisSet placed = 0, talking = 0;
  for (auto [node, option] : llvm::zip_equal(problem.nodes, choice)) {
    for (auto [axis, strategies] : llvm::enumerate(node.strategies)) {
      if (!llvm::all_of(strategies[option[axis]].placements, std::mem_fn(&Placement::isReplicate)))
        placed |= axisBit(axis);
      Option alone(option.size(), 0);
      alone[axis] = option[axis];
      talking |= node.op && getExchangeCost(node, problem.costs, alone) > 0 ? axisBit(axis) : 0;
    }
  }
  for (const PlacementEdge &edge : problem.edges)
    for (const RedistributionStep &step :
         planRedistribution(problem.costs.mesh, getChosen(problem, choice, edge.from),
                            getChosen(problem, choice, edge.to)))
      talking |= step.getExchange() || step.isSwap || step.isReshuffle() ? step.axes : 0;
  return placed & ~talking;
}

/// Whether the program itself limits where `value` may lie.
static bool isConstrained(Value value) {
  if (value.getDefiningOp<KeepBatchOp>())
    return llvm::all_of(value.getUsers(), llvm::IsaPred<func::ReturnOp>);
  return isa<BlockArgument>(value) || isa<ShardedTensorType>(value.getType()) ||
         value.getDefiningOp<ConstrainOp>();
}

static PlacementProblem allowEverything(PlacementProblem problem, AxisSet silent) {
  auto open = [&](Value value, Port port) {
    for (auto [axis, strategies] : llvm::enumerate(problem.nodes[port.node].strategies)) {
      if (silent & axisBit(axis))
        continue;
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
      if (node.op && !(silent & axisBit(axis)))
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
    for (const Option &option : listOptions(node, problem.costs.mesh,
                                            Option(problem.costs.mesh.getNumAxes()), ~AxisSet{0})) {
      if (--stepsLeft <= 0)
        return;
      choice[index] = option;
      double total = cost + getNodeCost(node, problem.costs, option);
      for (const PlacementEdge &edge : problem.edges)
        if (std::max(edge.from.node, edge.to.node) == index)
          total += getCost(problem, edge, choice);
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

TEST(OptimalPlan, IsNearTheBestOfAllStrategies) {
  constexpr size_t kMaxNodes = 12;
  // A smaller sample falls short by chance whenever the table of ops changes.
  uint64_t count = std::max<uint64_t>(getSettings().programs * 2, 240), numJudged = 0, numNear = 0,
           numCostly = 0;
  double worst = 1;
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
    FailureOr<Machine> machine = Machine::get(flow.function, "latency=1e-9");
    if (!findMeshWithin(flow.function) || llvm::any_of(flow.ops, llvm::IsaPred<ControlOpInterface>))
      continue;
    PlacementProblem problem(flow, {*machine}), hinted = problem;
    if (problem.nodes.size() > kMaxNodes)
      continue;

    PlacementChoice first = choosePlacements(hinted, 0, /*keepsToHints=*/true);
    AxisSet silent = findSilentAxes(hinted, first);
    PlacementChoice choice = choosePlacements(problem);
    problem.pinResults(choice);
    double chosen = getTotalCost(problem, choice), byte = 1 / machine->hardware.node.bandwidth;
    std::optional<double> least =
        BruteForce(allowEverything(problem, silent), chosen).findLeastCost();
    if (!least)
      continue;
    // The slack is for the costs that only break ties.
    double ratio = chosen / (*least + 0.01 * byte);
    EXPECT_LE(ratio, 1.5) << "with --seed=" << seed << "\n" << source;
    worst = std::max(worst, ratio);
    numNear += ratio <= 1.05;
    numCostly += chosen >= 32 * byte;
    ++numJudged;
  }
  EXPECT_GE(numNear, count * 98 / 100);
  EXPECT_GE(numCostly, count / 10) << "too few of the programs had anything to choose";
  if (getSettings().isLongRun)
    std::cout << numNear << " of " << count << " are within 1.05, and the worst is " << worst
              << "\n";
}

} // namespace vmesh::test
