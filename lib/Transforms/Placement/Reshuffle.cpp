//===- Reshuffle.cpp - From one set of shards to another, point to point --===//

#include "vmesh/Transforms/Placement/Reshuffle.h"

#include <map>

namespace vmesh {
namespace {

/// The first index and the end, along each dim whose split changes.
using Box = std::vector<std::pair<int64_t, int64_t>>;

Box getBox(const ShardGeometry &geometry, int64_t rank, ArrayRef<int64_t> dims) {
  std::vector<Chunk<int64_t>> shard = geometry.getShard(rank);
  Box box;
  for (int64_t dim : dims)
    box.emplace_back(shard[dim].offset, shard[dim].offset + shard[dim].size);
  return box;
}

std::optional<Box> intersect(const Box &a, const Box &b) {
  Box common;
  for (auto [x, y] : llvm::zip_equal(a, b)) {
    if (std::max(x.first, y.first) >= std::min(x.second, y.second))
      return std::nullopt;
    common.emplace_back(std::max(x.first, y.first), std::min(x.second, y.second));
  }
  return common;
}

/// Members with nothing to send or to get pass on a box that nobody wants, to themselves if they
/// can.
void pairIdleMembers(Reshuffle::Round &round) {
  for (int64_t member : llvm::seq(std::ssize(round.senders)))
    if (!round.senders[member] && !round.receivers[member])
      round.senders[member] = round.receivers[member] = member;
  int64_t receiver = 0;
  for (int64_t sender : llvm::seq(std::ssize(round.senders))) {
    if (round.receivers[sender])
      continue;
    while (round.senders[receiver])
      ++receiver;
    round.receivers[sender] = receiver;
    round.senders[receiver] = sender;
  }
}

} // namespace

Reshuffle::Reshuffle(const ShardGeometry &from, const ShardGeometry &to, AxisSet axes) {
  for (int64_t dim : llvm::seq(std::ssize(from.getGlobalShape())))
    if (from.getAxesSplitting(dim) != to.getAxesSplitting(dim))
      dims.push_back(dim);
  std::vector<int64_t> group = from.getMesh().getGroup(0, axes);
  std::map<Box, std::vector<int64_t>> holders;
  for (int64_t member : llvm::seq(std::ssize(group)))
    holders[getBox(from, group[member], dims)].push_back(member);

  std::vector<std::optional<int64_t>> none(group.size());
  Round blank{none, none, {dims.size(), {0, 0, none, none, none}}}, kept{{}, {}, blank.edges};
  auto findRound = [&](ArrayRef<int64_t> senders, int64_t receiver) -> std::pair<Round &, int64_t> {
    if (llvm::is_contained(senders, receiver))
      return {kept, receiver};
    for (size_t turn = 0;; ++turn) {
      Round &round = turn < rounds.size() ? rounds[turn] : rounds.emplace_back(blank);
      const auto *sender = llvm::find_if(senders, [&](int64_t x) { return !round.receivers[x]; });
      if (!round.senders[receiver] && sender != senders.end()) {
        round.senders[receiver] = *sender;
        round.receivers[*sender] = receiver;
        return {round, *sender};
      }
    }
  };
  for (int64_t receiver : llvm::seq(std::ssize(group))) {
    Box wanted = getBox(to, group[receiver], dims);
    for (const auto &[held, senders] : holders) {
      std::optional<Box> box = intersect(held, wanted);
      if (!box)
        continue;
      auto [round, sender] = findRound(senders, receiver);
      for (auto [edge, range, source, target] : llvm::zip_equal(round.edges, *box, held, wanted)) {
        edge.start[sender] = range.first - source.first;
        edge.position[receiver] = range.first - target.first;
        edge.length[receiver] = range.second - range.first;
        edge.width = std::max(edge.width, range.second - range.first);
      }
    }
  }
  llvm::for_each(rounds, pairIdleMembers);
  if (kept.edges.front().width > 0)
    rounds.push_back(std::move(kept));
}

} // namespace vmesh
