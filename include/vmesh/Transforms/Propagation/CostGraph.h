//===- CostGraph.h - Choosing one option for each node, at least cost -----===//
//
// The total is a cost for each node's option, plus a cost for each edge's pair of options. Nodes
// are eliminated one at a time, cheapest first, each leaving a table of its best cost over its
// neighbours' options. That is exact while the tables fit a budget, which they do for chains,
// residual blocks and most small programs. Past the budget a node's tables are minimised in
// separate groups (Dechter's mini-buckets), and the answer is then improved one node at a time.
// Time is linear in the size of the graph.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <vector>

namespace vmesh {

class CostGraph {
public:
  /// Returns the node's number.
  unsigned addNode(std::vector<double> costOfOption);
  /// `costs` is row-major: the option of `first`, then that of `second`.
  void addEdge(unsigned first, unsigned second, std::vector<double> costs);

  /// An option for each node. The answer depends on nothing but the order of the calls above, since
  /// ranks that compile separately must choose the same collectives.
  std::vector<unsigned> solve(size_t tableBudget = 1 << 14) const;
  /// An answer that is no worse than `start`. Past the budget it holds some nodes at their options,
  /// and solves for the others exactly. It does so several times, holding different ones.
  std::vector<unsigned> refine(std::vector<unsigned> start, size_t tableBudget) const;
  double evaluate(llvm::ArrayRef<unsigned> options) const;

  unsigned getNumNodes() const { return optionCounts.size(); }

private:
  /// A cost for each combination of some nodes' options, row-major.
  struct Table {
    llvm::SmallVector<unsigned, 4> nodes;
    std::vector<double> costs;
  };
  class Elimination;

  double lookup(const Table &table, llvm::ArrayRef<unsigned> options) const;

  std::vector<unsigned> optionCounts;
  std::vector<Table> tables;
};

} // namespace vmesh
