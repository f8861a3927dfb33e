//===- PlacementProblem.h - A function as choices of placement ------------===//
//
// A node is something with a choice: an op, an argument, or the placement in which a value with
// several users is shared. Its ports are the tensors that it takes and gives. An edge carries a
// value from one port to another, and costs a redistribution if the two differ.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "FlowGraph.h"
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
  /// The axes along which an input may already be split. Only there does splitting the op count as
  /// saving work, so that no collective is ever added just to share out replicated work.
  AxisSet sharesWorkOn = 0;
  double repeats = 1;
};

struct PlacementEdge {
  Port from, to;
  /// Null if the two ports must agree.
  ShapedType type;
  double repeats = 1;
};

struct PlacementProblem {
  PlacementProblem(const FlowGraph &flow, MeshShape mesh);

  MeshShape mesh;
  std::vector<PlacementNode> nodes;
  std::vector<PlacementEdge> edges;

  /// Where each value is made, and where each operand is taken. A free value is made nowhere:
  /// each user gets a copy in the placement that it wants.
  DenseMap<Value, Port> producers;
  DenseMap<OpOperand *, Port> consumers;
  /// For a value with several users, the port from which they all take it.
  DenseMap<Value, Port> sharedAt;
};

/// An index into a node's strategies, for each axis.
using Option = SmallVector<unsigned, 4>;
/// An option for each node.
using PlacementChoice = std::vector<Option>;

/// The options that differ from `held` only on the axes in `open`.
SmallVector<Option> listOptions(const PlacementNode &node, const MeshShape &mesh,
                                const Option &held, AxisSet open);
/// One rank's work on the node, and what the op itself sends.
double getNodeCost(const PlacementNode &node, const MeshShape &mesh, const Option &option);

PlacementChoice choosePlacements(const PlacementProblem &problem);

Placements getPlacements(const PlacementNode &node, ArrayRef<unsigned> choice, unsigned port);

} // namespace vmesh
