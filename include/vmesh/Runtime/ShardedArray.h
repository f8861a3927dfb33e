//===- ShardedArray.h - A global array as one buffer for each rank --------===//

#pragma once

#include "vmesh/Runtime/World.h"

namespace vmesh::rt {

/// Holds the shards of a world's local ranks, each padded to the type's local shape. The world must
/// outlive it. A copy shares its memory.
class ShardedArray {
public:
  static Result<ShardedArray> allocate(World &world, const ShardedArrayType &type);
  /// `shards` has the memory of each local rank, in order.
  ShardedArray(World &world, ShardedArrayType type, std::vector<Memory> shards)
      : world(&world), type(std::move(type)), shards(std::move(shards)) {}

  World &getWorld() const { return *world; }
  const ShardedArrayType &getType() const { return type; }
  /// On the device of `rank`, which must be local.
  const Memory &getMemory(int64_t rank) const;
  std::byte *getShard(int64_t rank) const { return getMemory(rank).get(); }

  /// Cuts a dense array of the global type, on the host, into the local shards. Along an axis that
  /// is partial by sum or prod, the first rank gets the value and the others the identity.
  Status distribute(const std::byte *global);
  /// Joins the shards, and combines partial values. Every rank must be local.
  Result<Array> assemble() const;

private:
  World *world;
  ShardedArrayType type;
  std::vector<Memory> shards;
};

} // namespace vmesh::rt
