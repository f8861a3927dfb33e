//===- PlacementProblem.cpp - A function as choices of placement ----------===//

#include "PlacementProblem.h"

#include "Hints.h"

namespace vmesh {
namespace {

constexpr AxisSet kAllAxes = ~AxisSet{0};

class ProblemBuilder {
public:
  ProblemBuilder(PlacementProblem &problem, const FlowGraph &flow)
      : problem(problem), flow(flow), hints(flow, problem.costs.mesh.getNumAxes()) {}

  void build() {
    func::FuncOp function = flow.function;
    for (BlockArgument argument : function.getArguments())
      addArgument(argument);
    addBlock(function.front());
    for (const Tie &channel : llvm::make_second_range(flow.channels))
      addChannel(channel);
  }

private:
  void addArgument(BlockArgument argument) {
    auto type = dyn_cast<ShardedTensorType>(argument.getType());
    define(argument, addPassThrough(
                         [&](size_t axis) -> SmallVector<Placement> {
                           if (type)
                             return {type.getPlacements()[axis]};
                           return hints.get(argument, axis, Reach::Any).list();
                         },
                         argument, problem.isChosen(argument) ? kAllAxes : 0));
  }

  void addBlock(Block &block) {
    for (Operation &op : block.without_terminator()) {
      if (FlowGraph::isConstraint(&op))
        addConstraint(&op);
      else if (auto control = dyn_cast<ControlOpInterface>(op))
        addControl(control);
      else if (!flow.isFree(&op))
        addOp(&op);
    }
  }

  void addConstraint(Operation *op) {
    Port port = addPassThrough([&](size_t axis) { return hints.getAllowed(op, axis, Reach::Any); },
                               op->getResult(0), isa<RedistributeOp>(op) ? 0 : kAllAxes);
    PlacementNode &node = problem.nodes[port.node];
    for (auto [axis, strategies] : llvm::enumerate(node.strategies))
      if (!strategies.front().placements.front().isReplicate())
        node.mayWiden &= ~axisBit(axis);
    if (auto constrain = dyn_cast<ConstrainOp>(op))
      node.shape.truncate(constrain.getBatchDims());
    use(op->getOpOperand(0), port);
    define(op->getResult(0), port);
  }

  void addControl(ControlOpInterface op) {
    OpOperand *condition = op.getDecider();
    SmallVector<Tie> ties = op.getTies();
    auto holdsCondition = [&](const Tie &tie) {
      return llvm::is_contained(tie.sources, condition);
    };
    if (condition && llvm::none_of(ties, holdsCondition))
      ties.push_back({{condition}, {}});

    SmallVector<Port> ports;
    for (const Tie &tie : ties) {
      ports.push_back(addPassThrough(
          [&](size_t axis) {
            SmallVector<Placement> allowed =
                hints.get(tie.targets.empty() ? Value() : tie.targets[0], axis, Reach::Any).list();
            if (holdsCondition(tie) || tie.sources.empty())
              llvm::erase_if(allowed, std::mem_fn(&Placement::isPartial));
            return allowed;
          },
          tie.targets.empty() ? Value() : tie.targets[0], kAllAxes));
      for (Value target : tie.targets)
        define(target, ports.back());
    }
    for (Region &region : op->getRegions())
      addBlock(region.front());
    for (auto [tie, port] : llvm::zip_equal(ties, ports))
      for (OpOperand *source : tie.sources)
        use(*source, port);
  }

  void addChannel(const Tie &channel) {
    SmallVector<Port> ends;
    for (OpOperand *sent : channel.sources)
      ends.push_back(problem.consumers.at(sent));
    for (Value received : channel.targets)
      ends.push_back(problem.producers.at(received));
    for (auto [from, to] : llvm::zip(ends, llvm::drop_begin(ends)))
      problem.edges.push_back({from, to, /*type=*/nullptr});
  }

  void addOp(Operation *op) {
    unsigned index = problem.nodes.size();
    PlacementNode node{op, flow.signatures.at(op), {}, 0, getRepeats(op->getBlock())};
    node.mayWiden = ~flow.getVaryingAxes(op);
    for (size_t axis : llvm::seq(problem.costs.mesh.getNumAxes())) {
      auto &strategies = node.strategies.emplace_back();
      for (const AxisStrategy &strategy : listAxisStrategies(node.signature, axis)) {
        if (strategies.empty() || isWorthTrying(node, strategy, axis))
          strategies.push_back(strategy);
        if (strategy.splitFactor &&
            hints.suggests(op, node.signature, *strategy.splitFactor, axis, Reach::Forward))
          node.sharesWorkOn |= axisBit(axis);
      }
    }
    problem.nodes.push_back(std::move(node));
    for (OpOperand &operand : op->getOpOperands())
      use(operand, {index, operand.getOperandNumber()});
    for (OpResult result : op->getResults())
      define(result, {index, op->getNumOperands() + result.getResultNumber()});
  }

  bool isWorthTrying(const PlacementNode &node, const AxisStrategy &strategy, size_t axis) const {
    if (flow.getVaryingAxes(node.op) & axisBit(axis))
      return false;
    if (strategy.splitFactor)
      return hints.suggests(node.op, node.signature, *strategy.splitFactor, axis, Reach::Any);
    for (auto [operand, placement] : llvm::zip(node.op->getOperands(), strategy.placements))
      if (placement.isPartial() && hints.get(operand, axis, Reach::Any).contains(placement))
        return true;
    return false;
  }

  /// A guess at how often a block runs.
  static double getRepeats(Block *block) {
    constexpr int64_t kTripCount = 8;
    constexpr double kMost = 4096;
    double repeats = 1;
    for (Operation *op = block->getParentOp(); op && repeats < kMost; op = op->getParentOp())
      if (auto control = dyn_cast<ControlOpInterface>(op))
        repeats *=
            std::clamp(static_cast<double>(control.getTurns().value_or(kTripCount)), 1.0, kMost);
    return repeats;
  }

  Port addPassThrough(function_ref<SmallVector<Placement>(size_t axis)> getAllowed, Value value,
                      AxisSet mayWiden) {
    PlacementNode &node = problem.nodes.emplace_back();
    if (value) {
      node.shape.assign(getShape(value));
      node.mayWiden = mayWiden & ~flow.varyingAxes.lookup(value);
    }
    for (size_t axis : llvm::seq(problem.costs.mesh.getNumAxes())) {
      auto &strategies = node.strategies.emplace_back();
      for (Placement placement : getAllowed(axis))
        strategies.push_back({std::nullopt, {placement}});
    }
    return {static_cast<unsigned>(problem.nodes.size() - 1), 0};
  }

  /// A value is redistributed in its own block, and so outside the loops that only use it.
  void addEdge(Value value, Port from, Port to) {
    problem.edges.push_back(
        {from, to, cast<ShapedType>(value.getType()), getRepeats(value.getParentBlock())});
  }

  /// A redistribution that several users need is paid for once, on the way to the shared port.
  void define(Value value, Port port) {
    problem.producers[value] = port;
    if (!value.hasNUsesOrMore(2))
      return;
    Port shared = addPassThrough(
        [&](size_t axis) { return hints.get(value, axis, Reach::Any).list(); }, value, kAllAxes);
    problem.nodes[shared.node].isShared = true;
    addEdge(value, port, shared);
    problem.sharedAt[value] = shared;
  }

  void use(OpOperand &operand, Port port) {
    Value value = operand.get();
    problem.consumers[&operand] = port;
    if (!flow.freeValues.contains(value))
      addEdge(value, problem.sharedAt.lookup_or(value, problem.producers.at(value)), port);
  }

  PlacementProblem &problem;
  const FlowGraph &flow;
  Hints hints;
};

} // namespace

PlacementProblem::PlacementProblem(const FlowGraph &flow, CostModel costs)
    : function(flow.function), costs(std::move(costs)) {
  ProblemBuilder(*this, flow).build();
}

bool PlacementProblem::isChosen(BlockArgument argument) const {
  return func::FuncOp(function).getArgAttr(argument.getArgNumber(), kChoosePlacementsAttr) !=
         nullptr;
}

bool PlacementProblem::choosesArguments() const {
  return llvm::any_of(func::FuncOp(function).getArguments(),
                      [&](BlockArgument x) { return isChosen(x); });
}

Placements getPlacements(const PlacementNode &node, ArrayRef<unsigned> choice, unsigned port) {
  Placements placements;
  for (auto [strategies, index] : llvm::zip_equal(node.strategies, choice))
    placements.push_back(strategies[index].placements[port]);
  return placements;
}

} // namespace vmesh
