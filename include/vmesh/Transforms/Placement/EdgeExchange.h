//===- EdgeExchange.h - What ranks must swap to read a moved dim ----------===//

#pragma once

#include "vmesh/Interfaces/Signature.h"

namespace vmesh {

/// Each rank builds the window of an operand that its shard of the result reads. The window is made
/// of pieces, each from the rank a fixed distance away, so that one permute serves the whole group.
/// Lists have an entry for each member of the group.
struct EdgeExchange {
  struct Piece {
    /// The member that sends it, less the member that gets it. At zero nothing is sent. If the dim
    /// is mirrored it is the sum of the two, modulo the size of the group, and they trade.
    int64_t distance = 0;
    /// The most that any member needs.
    int64_t width = 0;
    /// By sender: where it starts in the shard. By receiver: where it goes in the window, and how
    /// much of it is wanted. Null for a member that takes no part.
    std::vector<std::optional<int64_t>> start, position, length;
  };

  /// For dims that `factor` splits, of these sizes, in an operand and the result. Along a moved
  /// factor the window is in elements of the dim. Along part of a dim it is in those of the
  /// flattened group.
  EdgeExchange(const MeshShape &mesh, AxisSet axes, const Factor &factor, unsigned operand,
               int64_t operandSize, int64_t resultSize, size_t maxPieces = SIZE_MAX);

  /// Whether splitting `factor` along `axes` takes one.
  static bool isNeeded(const MeshShape &mesh, AxisSet axes, const Factor &factor);

  /// False if it takes more than `maxPieces`. The pieces are then of no use.
  bool isComplete = true;
  bool isMirrored;
  int64_t windowSize;
  std::vector<Piece> pieces;
};

} // namespace vmesh
