//===- CostGraph.cpp - Choosing one option for each node, at least cost ---===//

#include "vmesh/Transforms/Propagation/CostGraph.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <cmath>
#include <limits>
#include <set>

namespace vmesh {

using llvm::ArrayRef;
using llvm::SmallVector;

unsigned CostGraph::addNode(std::vector<double> costOfOption) {
  unsigned node = getNumNodes();
  optionCounts.push_back(costOfOption.size());
  if (costOfOption.size() == 1)
    tables.push_back({{}, std::move(costOfOption)});
  else
    tables.push_back({{node}, std::move(costOfOption)});
  return node;
}

void CostGraph::addEdge(unsigned first, unsigned second, std::vector<double> costs) {
  // A node with one option has nothing to choose, and must not tie its neighbours together.
  Table &table = tables.emplace_back(Table{{}, std::move(costs)});
  for (unsigned node : {first, second})
    if (optionCounts[node] > 1)
      table.nodes.push_back(node);
}

double CostGraph::lookup(const Table &table, ArrayRef<unsigned> options) const {
  size_t position = 0;
  for (unsigned node : table.nodes)
    position = position * optionCounts[node] + options[node];
  return table.costs[position];
}

double CostGraph::evaluate(ArrayRef<unsigned> options) const {
  double total = 0;
  for (const Table &table : tables)
    total += lookup(table, options);
  return total;
}

class CostGraph::Elimination {
public:
  Elimination(const CostGraph &graph, size_t budget)
      : graph(graph), budget(static_cast<double>(budget)), nodes(graph.getNumNodes()),
        options(graph.getNumNodes(), 0) {
    for (unsigned node : llvm::seq(graph.getNumNodes()))
      queue.insert({nodes[node].width = getBits(node), node});
    for (const Table &table : graph.tables)
      insert(table);
  }

  std::vector<unsigned> solve() {
    std::vector<unsigned> order;
    while (!queue.empty()) {
      order.push_back(queue.begin()->second);
      eliminate(order.back());
    }
    for (unsigned node : llvm::reverse(order))
      chooseBest(node, nodes[node].bucket);
    if (!isExact)
      improveLocally();
    return std::move(options);
  }

  /// `timesHeld` counts how often each node has been held at its option in `start`.
  std::vector<unsigned> solveAround(ArrayRef<unsigned> start, std::vector<int> &timesHeld) {
    std::vector<unsigned> order;
    while (!queue.empty()) {
      auto [width, node] = *queue.begin();
      if (static_cast<double>(width) <= std::log2(budget) * kBitUnit - 1) {
        eliminate(order.emplace_back(node));
        continue;
      }
      auto rank = [&](unsigned x) { return std::tuple(timesHeld[x], -nodes[x].width, x); };
      unsigned held = node;
      for (auto [other, count] : nodes[node].links)
        held = count > 0 && rank(other) < rank(held) ? other : held;
      ++timesHeld[held];
      hold(held, start[held]);
    }
    options.assign(start.begin(), start.end());
    for (unsigned node : llvm::reverse(order))
      chooseBest(node, nodes[node].bucket);
    return std::move(options);
  }

private:
  static constexpr int kBitUnit = 1024;

  struct Node {
    /// Positions in `tables`. Once the node is eliminated: those that were still live then.
    SmallVector<unsigned> bucket;
    /// For each neighbour, how many live tables it shares with this node.
    llvm::SmallDenseMap<unsigned, int> links;
    /// The logarithm of the work that eliminating it takes, in fixed point so that it is exact.
    int64_t width = 0;
  };

  int64_t getBits(unsigned node) const {
    return std::lround(std::log2(graph.optionCounts[node]) * kBitUnit);
  }

  void link(const Table &table, int change) {
    for (unsigned node : table.nodes) {
      Node &state = nodes[node];
      int64_t before = state.width;
      for (unsigned other : table.nodes) {
        if (other == node)
          continue;
        int &count = state.links[other];
        state.width += getBits(other) * ((count + change > 0) - (count > 0));
        count += change;
      }
      if (state.width != before && queue.erase({before, node}))
        queue.insert({state.width, node});
    }
  }

  void insert(Table table) {
    for (unsigned node : table.nodes)
      nodes[node].bucket.push_back(tables.size());
    link(table, 1);
    tables.push_back(std::move(table));
    isLive.push_back(true);
  }

  struct Group {
    SmallVector<unsigned> tables, neighbours;
  };

  /// Adds a table to `group`, unless that would take the group over the budget.
  bool tryAdd(Group &group, unsigned node, unsigned table) const {
    SmallVector<unsigned> neighbours = group.neighbours;
    for (unsigned other : tables[table].nodes)
      if (other != node && !llvm::is_contained(neighbours, other))
        neighbours.push_back(other);
    double work = graph.optionCounts[node];
    for (unsigned other : neighbours)
      work *= graph.optionCounts[other];
    if (work > budget && !group.tables.empty() && neighbours.size() > group.neighbours.size())
      return false;
    group.neighbours = std::move(neighbours);
    group.tables.push_back(table);
    return true;
  }

  void eliminate(unsigned node) {
    queue.erase({nodes[node].width, node});
    SmallVector<unsigned> &bucket = nodes[node].bucket;
    llvm::erase_if(bucket, [&](unsigned table) { return !isLive[table]; });
    llvm::sort(bucket, [&](unsigned a, unsigned b) {
      return std::pair(tables[a].costs.size(), b) > std::pair(tables[b].costs.size(), a);
    });
    SmallVector<Group> groups;
    for (unsigned table : bucket) {
      isLive[table] = false;
      link(tables[table], -1);
      if (llvm::none_of(groups, [&](Group &group) { return tryAdd(group, node, table); }))
        tryAdd(groups.emplace_back(), node, table);
    }
    isExact &= groups.size() <= 1;
    for (const Group &group : groups)
      if (!group.neighbours.empty())
        insert(minimiseOver(node, group));
  }

  /// Takes `node` out of its tables, with one option.
  void hold(unsigned node, unsigned option) {
    queue.erase({nodes[node].width, node});
    for (unsigned index : std::exchange(nodes[node].bucket, {})) {
      if (!isLive[index])
        continue;
      isLive[index] = false;
      link(tables[index], -1);
      Table slice{tables[index].nodes, {}};
      size_t inner = 1, count = graph.optionCounts[node];
      for (unsigned other : llvm::make_range(llvm::find(slice.nodes, node) + 1, slice.nodes.end()))
        inner *= graph.optionCounts[other];
      llvm::erase(slice.nodes, node);
      for (size_t from = option * inner; from < tables[index].costs.size(); from += count * inner)
        llvm::append_range(slice.costs, ArrayRef(tables[index].costs).slice(from, inner));
      insert(std::move(slice));
    }
  }

  Table minimiseOver(unsigned node, const Group &group) {
    Table best{{group.neighbours.begin(), group.neighbours.end()}, {}};
    for (unsigned other : best.nodes)
      options[other] = 0;
    auto advance = [&](unsigned other) { return ++options[other] %= graph.optionCounts[other]; };
    do
      best.costs.push_back(chooseBest(node, group.tables));
    while (llvm::any_of(llvm::reverse(best.nodes), advance));
    return best;
  }

  /// Gives `node` its best option in `among`, given the options of the others. Returns its cost.
  double chooseBest(unsigned node, ArrayRef<unsigned> among) {
    totals.assign(graph.optionCounts[node], 0);
    for (unsigned index : among) {
      size_t start = 0, stride = 0;
      for (unsigned other : tables[index].nodes) {
        start = start * graph.optionCounts[other] + (other == node ? 0 : options[other]);
        stride = other == node ? 1 : stride * graph.optionCounts[other];
      }
      for (size_t option = 0; option < totals.size(); ++option)
        totals[option] += tables[index].costs[start + option * stride];
    }
    options[node] = std::ranges::min_element(totals) - totals.begin();
    return totals[options[node]];
  }

  void improveLocally() {
    constexpr int kMaxSweeps = 8;
    std::vector<SmallVector<unsigned>> original(nodes.size());
    for (auto [index, table] : llvm::enumerate(graph.tables))
      for (unsigned node : table.nodes)
        original[node].push_back(index);
    std::vector<unsigned> before;
    for (int sweep = 0; sweep < kMaxSweeps && options != before; ++sweep) {
      before = options;
      for (unsigned node : llvm::seq(graph.getNumNodes()))
        chooseBest(node, original[node]);
    }
  }

  const CostGraph &graph;
  double budget;
  std::vector<Node> nodes;
  std::set<std::pair<int64_t, unsigned>> queue;
  /// The graph's own tables come first.
  std::vector<Table> tables;
  std::vector<bool> isLive;
  std::vector<unsigned> options;
  std::vector<double> totals;
  bool isExact = true;
};

std::vector<unsigned> CostGraph::solve(size_t tableBudget) const {
  return Elimination(*this, tableBudget).solve();
}

std::vector<unsigned> CostGraph::refine(std::vector<unsigned> start, size_t tableBudget) const {
  constexpr int kMostTurns = 8, kMostIdle = 2;
  std::vector<int> timesHeld(getNumNodes());
  for (int turn = 0, idle = 0; turn < kMostTurns && idle < kMostIdle; ++turn) {
    std::vector<unsigned> next = Elimination(*this, tableBudget).solveAround(start, timesHeld);
    idle = evaluate(next) < evaluate(start) * (1 - 1e-9) ? 0 : idle + 1;
    if (evaluate(next) < evaluate(start))
      start = std::move(next);
    if (llvm::all_of(timesHeld, [](int times) { return times == 0; }))
      break;
  }
  return start;
}

} // namespace vmesh
