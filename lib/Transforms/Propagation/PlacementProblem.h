//===- PlacementProblem.h - A function as choices of placement ------------===//
//
// A node is something with a choice: an op, an argument, or the placement in which a value with
// several users is shared. Its ports are the tensors that it takes and gives. An edge carries a
// value from one port to another, and costs a redistribution if the two differ.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "FlowGraph.h"
#include "vmesh/Transforms/Placement/CostModel.h"
#include "vmesh/Transforms/Placement/Strategy.h"

namespace vmesh {

struct Port {
  unsigned node;
  /// A position in AxisStrategy::placements.
  unsigned index;
};

struct PlacementNode {
  /// Set for a node that computes, and null for one that only passes a value on.
  Operation *op = nullptr;
  Signature signature;
  /// For each mesh axis, what is worth trying. The first of each can always be taken together.
  SmallVector<SmallVector<AxisStrategy, 2>, 2> strategies;
  /// Only along these axes does splitting the op count as saving work, so that an axis never starts
  /// to communicate just to share out replicated work.
  AxisSet sharesWorkOn = 0;
  double repeats = 1;
  /// The axes along which the program lets it try more than its hints.
  AxisSet mayWiden = 0;
  /// For a node that only passes a value on: the leading dims that it may split.
  SmallVector<int64_t, 4> shape;
  /// Whether that is the value of several users.
  bool isShared = false;

  struct Held {
    unsigned port;
    ShapedType type;
    /// In seconds for a byte.
    double price;
  };
  /// The tensors that take room at the peak.
  SmallVector<Held, 0> held;
};

struct PlacementEdge {
  Port from, to;
  /// Null if the two ports must agree.
  ShapedType type;
  double repeats = 1;
  /// For the value of several users: the price of a byte that it takes at the peak. It is held as
  /// it is shared, or else as it is made, and is then redistributed twice.
  double price = 0;
  /// Whether it is held as it is made in any case.
  bool isOfArgument = false;
};

struct PlacementProblem {
  /// Its nodes have the strategies that hints suggest.
  PlacementProblem(const FlowGraph &flow, CostModel costs);

  /// Adds every other strategy along `axes`. The options that there were keep their numbers.
  void widen(AxisSet axes);
  /// Has each result keep the placements that `choice` gives it. That gets the new nodes' options.
  void pinResults(std::vector<SmallVector<unsigned, 4>> &choice);
  /// Has what is written to an argument lie as the argument does.
  void tieWrites();
  /// `price` is in seconds, for each byte at the peak.
  void priceMemory(double price);

  bool isChosen(BlockArgument argument) const;
  bool choosesArguments() const;

  func::FuncOp function;
  CostModel costs;
  std::vector<PlacementNode> nodes;
  std::vector<PlacementEdge> edges;

  /// Where each value is made, and where each operand is taken. A free value is made nowhere:
  /// each user gets a copy in the placement that it wants.
  DenseMap<Value, Port> producers;
  DenseMap<OpOperand *, Port> consumers;
  /// For a value with several users, the port from which they all take it.
  DenseMap<Value, Port> sharedAt;

private:
  void addResult(OpOperand &result, Port port);
};

/// An index into a node's strategies, for each axis.
using Option = SmallVector<unsigned, 4>;
/// An option for each node.
using PlacementChoice = std::vector<Option>;

/// The options that differ from `held` only on the axes in `open`.
SmallVector<Option> listOptions(const PlacementNode &node, const MeshShape &mesh,
                                const Option &held, AxisSet open);
/// One rank's work on the node, and what the op itself sends.
double getNodeCost(const PlacementNode &node, const CostModel &costs, const Option &option);
double getExchangeCost(const PlacementNode &node, const CostModel &costs, const Option &option);
double getEdgeCost(const PlacementEdge &edge, const CostModel &costs, ArrayRef<Placement> from,
                   ArrayRef<Placement> to);
double getTotalCost(const PlacementProblem &problem, const PlacementChoice &choice);

/// Widens the problem, unless it must keep to its hints, or has too little to gain.
PlacementChoice choosePlacements(PlacementProblem &problem, double memoryPrice = 0,
                                 bool keepsToHints = false);

Placements getPlacements(const PlacementNode &node, ArrayRef<unsigned> choice, unsigned port);

} // namespace vmesh
