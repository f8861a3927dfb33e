//===- Widening.cpp - A problem of placement, beyond its hints ------------===//

#include "PlacementProblem.h"
#include "vmesh/Dialect/VMesh/IR/DonationOps.h"
#include "vmesh/Transforms/Propagation/Peak.h"

#include "llvm/ADT/SmallBitVector.h"

namespace vmesh {

static const Placement kParts = Placement::partial(Combiner::Sum);

/// `mayBeParts` says for each port whether a partial sum may come there.
static SmallVector<AxisStrategy> listUseful(const PlacementNode &node, size_t axis,
                                            const llvm::SmallBitVector &mayBeParts) {
  SmallVector<AxisStrategy> all;
  if (!node.op) {
    for (auto [dim, size] : llvm::enumerate(node.shape))
      if (size > 1)
        all.push_back({std::nullopt, {Placement::shard(static_cast<int64_t>(dim))}});
    if (node.isShared && mayBeParts[0])
      all.push_back({std::nullopt, {kParts}});
    return all;
  }
  auto tensors =
      llvm::to_vector(llvm::concat<Value>(node.op->getOperands(), node.op->getResults()));
  for (const AxisStrategy &strategy : listAxisStrategies(node.signature, axis))
    if (llvm::any_of(llvm::enumerate(strategy.placements), [&](auto port) {
          Placement placement = port.value();
          if (placement.isShard())
            return getShape(tensors[port.index()])[placement.getDim()] > 1;
          return !strategy.splitFactor && placement == kParts && mayBeParts[port.index()];
        }))
      all.push_back(strategy);
  return all;
}

/// Among zeros a shard is a partial sum. That pays if the op cannot take the shard as it is, and
/// leaves less to add up than there would be to gather.
static bool gainsByPadding(const PlacementNode &node, size_t axis, unsigned port, Placement from) {
  return from.isShard() && node.op && port < node.op->getNumOperands() &&
         node.op->getNumResults() == 1 &&
         2 * ShapedType::getNumElements(getShape(node.op->getResult(0))) <
             ShapedType::getNumElements(getShape(node.op->getOperand(port))) &&
         llvm::none_of(
             listAxisStrategies(node.signature, axis),
             [&](const AxisStrategy &own) { return own.placements[port] == from; });
}

void PlacementProblem::widen(AxisSet axes) {
  std::vector<SmallVector<const PlacementEdge *, 2>> incoming(nodes.size());
  for (const PlacementEdge &edge : edges)
    incoming[edge.to.node].push_back(&edge);
  for (auto [node, inputs] : llvm::zip_equal(nodes, incoming)) {
    for (size_t axis : costs.mesh.listAxes(axes & node.mayWiden)) {
      auto &strategies = node.strategies[axis];
      llvm::SmallBitVector mayBeParts(strategies.front().placements.size());
      for (const PlacementEdge *edge : inputs)
        for (const AxisStrategy &strategy : nodes[edge->from.node].strategies[axis])
          if (Placement from = strategy.placements[edge->from.index];
              from == kParts || gainsByPadding(node, axis, edge->to.index, from))
            mayBeParts.set(edge->to.index);
      for (const AxisStrategy &strategy : listUseful(node, axis, mayBeParts))
        if (llvm::none_of(strategies, [&](const AxisStrategy &old) {
              return old.placements == strategy.placements;
            }))
          strategies.push_back(strategy);
    }
  }
}

void PlacementProblem::addResult(OpOperand &result, Port port) {
  Value value = result.get();
  consumers[&result] = port;
  if (producers.contains(value) && producers.at(value).node != port.node)
    edges.push_back(
        {sharedAt.lookup_or(value, producers.at(value)), port, cast<ShapedType>(value.getType())});
}

void PlacementProblem::pinResults(PlacementChoice &choice) {
  for (OpOperand &result : function.front().getTerminator()->getOpOperands()) {
    if (!producers.contains(result.get()) || consumers.contains(&result))
      continue;
    Port made = producers.at(result.get());
    PlacementNode pin;
    for (Placement placement : getPlacements(nodes[made.node], choice[made.node], made.index))
      pin.strategies.push_back({{std::nullopt, {placement}}});
    nodes.push_back(std::move(pin));
    choice.emplace_back(costs.mesh.getNumAxes(), 0);
    addResult(result, {static_cast<unsigned>(nodes.size() - 1), 0});
  }
}

void PlacementProblem::tieWrites() {
  // Any other placement would cost a copy of the argument.
  for (AssignOp assign : function.getOps<AssignOp>()) {
    if (assign.getArgument() >= function.getNumArguments() || !producers.contains(assign))
      continue;
    Value argument = function.getArgument(assign.getArgument());
    if (getShape(argument) == getShape(assign))
      edges.push_back(
          {producers.at(assign), producers.at(argument), cast<ShapedType>(assign.getType())});
  }
  for (BlockArgument argument : function.getArguments()) {
    Attribute donation = function.getArgAttr(argument.getArgNumber(), kDonateAttr);
    if (!donation || !isChosen(argument))
      continue;
    auto named = dyn_cast<IntegerAttr>(donation);
    for (OpOperand &result : function.front().getTerminator()->getOpOperands()) {
      if (result.get().getType() == argument.getType() && !consumers.contains(&result) &&
          (!named || named.getInt() == result.getOperandNumber())) {
        addResult(result, producers.at(argument));
        break;
      }
    }
  }
}

void PlacementProblem::priceMemory(double price) {
  // Of two placements of an argument that take the same time, the smaller is better.
  double least = costs.ofTouching(0.01);
  for (BlockArgument argument : function.getArguments())
    if (isChosen(argument))
      nodes[producers.at(argument).node].held.push_back(
          {0, cast<ShapedType>(argument.getType()), std::max(price, least)});
  if (price == 0)
    return;

  DenseMap<unsigned, PlacementEdge *> sharing;
  for (PlacementEdge &edge : edges)
    if (nodes[edge.to.node].isShared)
      sharing[edge.to.node] = &edge;
  Peak peak(function);
  auto add = [&](Value value) {
    if (!producers.contains(value) || !peak.counts(value))
      return;
    if (auto shared = sharedAt.find(value); shared != sharedAt.end()) {
      sharing[shared->second.node]->price = price;
      sharing[shared->second.node]->isOfArgument = isa<BlockArgument>(value);
    } else if (Port port = producers.at(value); isa<OpResult>(value)) {
      nodes[port.node].held.push_back({port.index, cast<ShapedType>(value.getType()), price});
    }
  };
  llvm::for_each(function.getArguments(), add);
  function.walk([&](Operation *op) { llvm::for_each(op->getResults(), add); });
}

} // namespace vmesh
