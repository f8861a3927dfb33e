//===- Search.cpp - Moves that lower the cost of a choice of placements ---===//

#include "Search.h"

#include "vmesh/Transforms/Propagation/CostGraph.h"

#include <bit>

namespace vmesh {

using llvm::hash_code, llvm::hash_combine, llvm::hash_combine_range;

static uint64_t bitsOf(double number) { return std::bit_cast<uint64_t>(number); }

/// DenseMap keeps the greatest keys for itself.
static size_t toKey(hash_code hash) { return hash >> 1; }

/// Of all that its costs depend on.
static hash_code hashKind(const PlacementEdge &edge) {
  return hash_combine(Type(edge.type), bitsOf(edge.repeats), bitsOf(edge.price), edge.isOfArgument);
}

static hash_code hashKind(const PlacementNode &node) {
  hash_code hash = hash_combine(node.sharesWorkOn, bitsOf(node.repeats),
                                node.op ? node.op->getName().getAsOpaquePointer() : nullptr);
  if (node.op)
    for (Type type : llvm::concat<Type>(node.op->getOperandTypes(), node.op->getResultTypes()))
      hash = hash_combine(hash, type);
  for (const Factor &factor : node.signature.factors)
    for (Window window : factor.windows)
      hash = hash_combine(hash, window.shift, window.step, window.extent);
  for (const auto &strategies : node.strategies)
    for (const AxisStrategy &strategy : strategies)
      hash = hash_combine(hash, strategies.size(), hash_combine_range(strategy.placements));
  for (auto [port, type, price] : node.held)
    hash = hash_combine(hash, port, Type(type), bitsOf(price));
  return hash;
}

/// Colour refinement, as Weisfeiler and Leman's. Only which colours are equal matters, so the plan
/// does not depend on the hashes.
static std::vector<size_t> colour(const PlacementProblem &problem, const PlacementChoice &choice) {
  constexpr size_t kFewestNodes = 2000;
  constexpr int kDepth = 10;
  std::vector<size_t> colours;
  for (auto [index, node, option] : llvm::enumerate(problem.nodes, choice))
    colours.push_back(choice.size() < kFewestNodes
                          ? index
                          : toKey(hash_combine(hashKind(node), hash_combine_range(option))));
  for (int round = 0; round < kDepth && choice.size() >= kFewestNodes; ++round) {
    std::vector<size_t> around(colours.size());
    for (const PlacementEdge &edge : problem.edges) {
      hash_code kind = hash_combine(hashKind(edge), edge.from.index, edge.to.index);
      around[edge.from.node] += hash_combine(kind, true, colours[edge.to.node]);
      around[edge.to.node] += hash_combine(kind, false, colours[edge.from.node]);
    }
    for (auto [own, others] : llvm::zip_equal(colours, around))
      own = toKey(hash_combine(own, others));
  }
  return colours;
}

Search::Search(const PlacementProblem &problem, PlacementChoice &choice, bool isThorough)
    : problem(problem), choice(choice), isThorough(isThorough) {
  DenseMap<size_t, unsigned> numbers;
  std::vector<size_t> colours = colour(problem, choice);
  for (auto [node, own] : llvm::enumerate(colours)) {
    auto [entry, isNew] = numbers.try_emplace(own, leaders.size());
    if (isNew) {
      leaders.push_back(node);
      sizes.push_back(0);
    }
    ++sizes[classes.emplace_back(entry->second)];
  }
  for (const PlacementEdge &edge : problem.edges) {
    auto &[first, count] =
        edges[toKey(hash_combine(hashKind(edge), classes[edge.from.node], edge.from.index,
                                 classes[edge.to.node], edge.to.index))];
    first = first ? first : &edge;
    ++count;
  }
}

static bool multiplies(const PlacementNode &node) {
  return getRoleOf(node.op) == Role::Product || !node.signature.nests.empty();
}

bool Search::improve(AxisSet open, size_t budget, bool holdsProducts) {
  std::vector<SmallVector<Option>> options;
  std::vector<std::vector<double>> costs;
  std::vector<unsigned> current;
  for (auto [leader, size] : llvm::zip_equal(leaders, sizes)) {
    const PlacementNode &node = problem.nodes[leader];
    options.push_back(listOptions(node, problem.costs.mesh, choice[leader],
                                  holdsProducts && multiplies(node) ? 0 : open));
    current.push_back(llvm::find(options.back(), choice[leader]) - options.back().begin());
    costs.emplace_back();
    for (const Option &option : options.back())
      costs.back().push_back(size * getNodeCost(node, problem.costs, option));
  }

  std::vector<std::tuple<unsigned, unsigned, std::vector<double>>> tables;
  for (auto [edge, count] : llvm::make_second_range(edges)) {
    unsigned from = classes[edge->from.node], to = classes[edge->to.node];
    std::vector<double> table = getEdgeCosts(*edge, listPlacements(edge->from, options[from]),
                                             listPlacements(edge->to, options[to]));
    for (double &entry : table)
      entry *= count;
    if (from != to)
      tables.emplace_back(from, to, std::move(table));
    else
      for (auto [option, cost] : llvm::enumerate(costs[from]))
        cost += table[option * (options[from].size() + 1)];
  }
  CostGraph graph;
  for (std::vector<double> &own : costs)
    graph.addNode(std::move(own));
  for (auto &[from, to, table] : tables)
    graph.addEdge(from, to, std::move(table));

  std::vector<unsigned> best = graph.solve(budget);
  if (isThorough)
    best = graph.refine(graph.evaluate(best) < graph.evaluate(current) ? best : current, budget);
  if (graph.evaluate(best) >= graph.evaluate(current))
    return false;
  for (auto [option, own] : llvm::zip_equal(choice, classes))
    option = options[own][best[own]];
  return true;
}

/// The placements at a port under each option, as positions in `known`.
SmallVector<unsigned> Search::listPlacements(Port port, ArrayRef<Option> options) {
  return llvm::map_to_vector(options, [&](const Option &option) {
    auto [entry, isNew] = positions.try_emplace(
        getPlacements(problem.nodes[port.node], option, port.index), known.size());
    if (isNew)
      known.push_back(entry->first);
    return entry->second;
  });
}

std::vector<double> Search::getEdgeCosts(const PlacementEdge &edge, ArrayRef<unsigned> from,
                                         ArrayRef<unsigned> to) {
  auto &cache = edgeCosts[toKey(hashKind(edge))];
  std::vector<double> costs;
  for (unsigned source : from) {
    for (unsigned target : to) {
      auto [entry, isNew] = cache.try_emplace({source, target});
      if (isNew)
        entry->second = getEdgeCost(edge, problem.costs, known[source], known[target]);
      costs.push_back(entry->second);
    }
  }
  return costs;
}

} // namespace vmesh
