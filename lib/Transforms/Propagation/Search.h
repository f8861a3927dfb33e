//===- Search.h - Moves that lower the cost of a choice of placements -----===//
//
// In a large program, nodes that look alike as far as some edges away form a class, and take one
// option. So the layers of a model are planned once, but for those near its two ends.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "PlacementProblem.h"

#include <map>

namespace vmesh {

class Search {
public:
  /// It improves `choice` in place.
  Search(const PlacementProblem &problem, PlacementChoice &choice, bool isThorough);

  /// Decides the axes in `open` anew, with tables of at most `budget` entries. Returns whether that
  /// lowered the cost. With `holdsProducts` the ops that do the real work stay as they are, which
  /// cuts the rest into small pieces.
  bool improve(AxisSet open, size_t budget, bool holdsProducts = false);

  /// How many nodes have to be decided.
  size_t getSize() const { return leaders.size(); }

private:
  SmallVector<unsigned> listPlacements(Port port, ArrayRef<Option> options);
  std::vector<double> getEdgeCosts(const PlacementEdge &edge, ArrayRef<unsigned> from,
                                   ArrayRef<unsigned> to);

  const PlacementProblem &problem;
  PlacementChoice &choice;
  bool isThorough;
  /// For each node, its class. For each class, its first node and how many it has.
  std::vector<unsigned> classes, leaders;
  std::vector<double> sizes;
  /// One of the edges between two classes that are alike, and how many there are.
  llvm::MapVector<size_t, std::pair<const PlacementEdge *, double>> edges;

  std::vector<Placements> known;
  std::map<Placements, unsigned> positions;
  /// By the kind of edge, and by positions in `known`.
  DenseMap<size_t, DenseMap<std::pair<unsigned, unsigned>, double>> edgeCosts;
};

} // namespace vmesh
