//===- ShardedArray.h - A global array as one buffer for each rank --------===//

#pragma once

#include "vmesh/Runtime/World.h"

#include <functional>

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
  /// The same memory as another type, whose shards must be as large.
  ShardedArray withType(const ShardedArrayType &other) const { return {*world, other, shards}; }
  /// On the device of `rank`, which must be local.
  const Memory &getMemory(int64_t rank) const;
  std::byte *getShard(int64_t rank) const { return getMemory(rank).get(); }

  /// Cuts a dense array of the global type, on the host, into the local shards. Along an axis that
  /// is partial by sum or prod, the first rank gets the value and the others the identity.
  Status distribute(const std::byte *global);
  /// The same for one local rank, from just the box of the global array that it holds.
  Status distributePart(int64_t rank, const Array &part);
  /// `source` has the same world and type.
  Status copyFrom(const ShardedArray &source);

  // Where other processes hold some shards, all must call these, and all succeed or fail together.

  /// Joins the shards, and combines partial values. Given a `root`, only its process gets them.
  Result<Array> assemble(std::optional<int64_t> root = std::nullopt) const;
  Status assembleInto(std::byte *global, std::optional<int64_t> root = std::nullopt) const;
  /// `shard` is on the host, is padded, and has its partial values combined.
  using PartVisitor = std::function<Status(int64_t rank, const std::byte *shard)>;
  /// Visits each part of the global array in turn, in every process or only in that of `root`.
  Status visitParts(const PartVisitor &visit, std::optional<int64_t> root = std::nullopt) const;
  /// Gives each rank the shard of the first one that should hold the same.
  Status restoreReplicas();

private:
  World *world;
  ShardedArrayType type;
  std::vector<Memory> shards;
};

} // namespace vmesh::rt
