//===- Hints.h - Which placements are worth trying for each value ---------===//
//
// Sharded types are the only source of placements. From them, each flows through the signatures,
// forwards and backwards, to the values that it could reach. Searching only among those keeps the
// search small, and means that an axis which splits nothing but the batch never communicates.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "FlowGraph.h"

namespace vmesh {

/// A set of the placements that a value could have along one axis. Replicate is always a member.
class PlacementSet {
public:
  bool contains(Placement placement) const { return (bits | bitOf(placement)) == bits; }
  /// Returns whether it is new.
  bool insert(Placement placement) {
    bool isNew = !contains(placement);
    bits |= bitOf(placement);
    return isNew;
  }
  /// Replicate comes first.
  SmallVector<Placement> list() const;

private:
  static uint32_t bitOf(Placement placement);
  uint32_t bits = 0;
};

/// Each includes the ones before it.
enum class Reach : uint8_t {
  /// From a sharded type upstream, along factors that can be split.
  Direct,
  /// The same, or moved to another factor on the way, where one could not be split.
  Forward,
  /// From a sharded type anywhere.
  Any,
};

class Hints {
public:
  /// With `mayDecompose`, hints also pass along the factors that only a decomposition can split.
  Hints(const FlowGraph &flow, size_t numAxes, bool mayDecompose = false);

  PlacementSet get(Value value, size_t axis, Reach reach) const;
  /// The placements that a redistribute, constrain or keep_batch lets its result have.
  SmallVector<Placement> getAllowed(Operation *constraint, size_t axis, Reach reach) const;
  /// Whether some tensor of `op` could be split along `factor`.
  bool suggests(Operation *op, const Signature &signature, unsigned factor, size_t axis,
                Reach reach) const;

private:
  bool canSplit(const Factor &factor) const {
    return factor.canBeSplit() || (mayDecompose && factor.kind == FactorKind::Decomposed);
  }
  bool add(Value value, size_t axis, Placement placement, Reach reach);
  /// Adds the placements that a strategy gives the tensors of `op`.
  bool adopt(Operation *op, ArrayRef<Placement> placements, size_t axis, Reach reach);
  bool flowThrough(Operation *op, size_t axis, Reach reach);
  bool flowThroughConstraint(Operation *op, size_t axis, Reach reach);
  bool flowThroughTie(const Tie &tie, size_t axis, Reach reach);
  bool flowPartials(Operation *op, const Signature &signature, size_t axis, Reach reach);

  size_t numAxes;
  bool mayDecompose;
  const FlowGraph &flow;
  DenseMap<Value, SmallVector<std::array<PlacementSet, 3>, 3>> sets;
};

} // namespace vmesh
