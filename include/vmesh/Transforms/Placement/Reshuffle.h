//===- Reshuffle.h - From one set of shards to another, point to point ----===//

#pragma once

#include "vmesh/Transforms/Placement/EdgeExchange.h"

namespace vmesh {

/// Each member of a group fetches the boxes of its new shard from members that hold them. In a
/// round, each sends one box and gets one, so none holds more than its two shards and a box.
struct Reshuffle {
  struct Round {
    /// By member: where its box goes, and where one comes from. Empty if each keeps its own.
    std::vector<std::optional<int64_t>> receivers, senders;
    /// The box, along each of `dims`.
    std::vector<EdgeExchange::Piece> edges;
  };

  /// `axes` holds all that split any dim whose split changes.
  Reshuffle(const ShardGeometry &from, const ShardGeometry &to, AxisSet axes);

  std::vector<int64_t> dims;
  std::vector<Round> rounds;
};

} // namespace vmesh
