//===- PlacementProblem.cpp - A function as choices of placement ----------===//

#include "PlacementProblem.h"

#include "Hints.h"

namespace vmesh {

static DenseSet<Value> findFreeValues(func::FuncOp function,
                                      const DenseMap<Operation *, Signature> &signatures) {
  // Copies are made recursively, so the depth of a chain is bounded.
  constexpr int kMaxDepth = 128;
  DenseMap<Value, int> depths;
  for (Operation &op : function.front()) {
    auto found = signatures.find(&op);
    if (found == signatures.end() || op.getNumResults() != 1 || !isMemoryEffectFree(&op))
      continue;
    const Signature &signature = found->second;
    bool splitsAnyhow = llvm::all_of(signature.results[0], [&](unsigned index) {
      const Factor &factor = signature.factors[index];
      return factor.kind == FactorKind::Parallel && !factor.sizeWithinDim;
    });
    // A reduction is not free: each rank would build the whole of its input.
    bool readsOnlyItsPart = llvm::all_of(signature.factors, [](const Factor &factor) {
      return factor.kind == FactorKind::Parallel || factor.kind == FactorKind::Whole;
    });
    int depth = 0;
    for (Value operand : op.getOperands())
      depth = std::max(depth, depths.lookup_or(operand, kMaxDepth) + 1);
    if (splitsAnyhow && readsOnlyItsPart && depth < kMaxDepth)
      depths[op.getResult(0)] = depth;
  }
  return {llvm::from_range, llvm::make_first_range(depths)};
}

namespace {

class ProblemBuilder {
public:
  ProblemBuilder(PlacementProblem &problem, const Hints &hints) : problem(problem), hints(hints) {}

  void addArgument(Value argument) {
    auto type = dyn_cast<ShardedTensorType>(argument.getType());
    define(argument, addPassThrough([&](size_t axis) -> SmallVector<Placement> {
             if (type)
               return {type.getPlacements()[axis]};
             return hints.get(argument, axis, Reach::Any).list();
           }));
  }

  void addConstraint(Operation *op) {
    Port port = addPassThrough([&](size_t axis) { return hints.getAllowed(op, axis, Reach::Any); });
    use(op->getOpOperand(0), port);
    define(op->getResult(0), port);
  }

  void addOp(Operation *op, Signature signature) {
    unsigned index = problem.nodes.size();
    PlacementNode node{op, std::move(signature), {}};
    SmallVector<AxisStrategy> all = listAxisStrategies(node.signature);
    for (size_t axis : llvm::seq(problem.mesh.getNumAxes())) {
      auto &strategies = node.strategies.emplace_back();
      for (const AxisStrategy &strategy : all) {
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

private:
  bool isWorthTrying(const PlacementNode &node, const AxisStrategy &strategy, size_t axis) const {
    if (strategy.splitFactor)
      return hints.suggests(node.op, node.signature, *strategy.splitFactor, axis, Reach::Any);
    for (auto [operand, placement] : llvm::zip(node.op->getOperands(), strategy.placements))
      if (placement.isPartial() && hints.get(operand, axis, Reach::Any).contains(placement))
        return true;
    return false;
  }

  Port addPassThrough(function_ref<SmallVector<Placement>(size_t axis)> getAllowed) {
    PlacementNode &node = problem.nodes.emplace_back();
    for (size_t axis : llvm::seq(problem.mesh.getNumAxes())) {
      auto &strategies = node.strategies.emplace_back();
      for (Placement placement : getAllowed(axis))
        strategies.push_back({std::nullopt, {placement}});
    }
    return {static_cast<unsigned>(problem.nodes.size() - 1), 0};
  }

  /// A redistribution that several users need is paid for once, on the way to the shared port.
  void define(Value value, Port port) {
    problem.producers[value] = port;
    if (!value.hasNUsesOrMore(2))
      return;
    Port shared =
        addPassThrough([&](size_t axis) { return hints.get(value, axis, Reach::Any).list(); });
    problem.edges.push_back({port, shared, cast<ShapedType>(value.getType())});
    problem.sharedAt[value] = shared;
  }

  void use(OpOperand &operand, Port port) {
    Value value = operand.get();
    problem.consumers[&operand] = port;
    if (!problem.freeValues.contains(value))
      problem.edges.push_back({problem.sharedAt.lookup_or(value, problem.producers.at(value)), port,
                               cast<ShapedType>(value.getType())});
  }

  PlacementProblem &problem;
  const Hints &hints;
};

} // namespace

PlacementProblem::PlacementProblem(func::FuncOp function, MeshShape meshShape)
    : mesh(std::move(meshShape)) {
  DenseMap<Operation *, Signature> signatures;
  for (auto op : function.front().getOps<SignatureOpInterface>())
    if (!Hints::isConstraint(op))
      signatures[op] = op.getSignature();
  freeValues = findFreeValues(function, signatures);
  Hints hints(function, mesh.getNumAxes(), signatures, freeValues);

  ProblemBuilder builder(*this, hints);
  for (Value argument : function.getArguments())
    builder.addArgument(argument);
  for (Operation &op : function.front().without_terminator()) {
    if (Hints::isConstraint(&op))
      builder.addConstraint(&op);
    else if (op.getNumResults() != 1 || !freeValues.contains(op.getResult(0)))
      builder.addOp(&op, signatures.at(&op));
  }
}

Placements getPlacements(const PlacementNode &node, ArrayRef<unsigned> choice, unsigned port) {
  Placements placements;
  for (auto [strategies, index] : llvm::zip_equal(node.strategies, choice))
    placements.push_back(strategies[index].placements[port]);
  return placements;
}

} // namespace vmesh
