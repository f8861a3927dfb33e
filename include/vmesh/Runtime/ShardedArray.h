//===- ShardedArray.h - A global array as one buffer for each rank --------===//

#pragma once

#include "vmesh/Base/Array.h"

namespace vmesh::rt {

/// The global type of an argument or a result, with its placements.
struct ShardedArrayType {
  ElementType element;
  ShardGeometry geometry;

  ArrayType getGlobalType() const { return {element, geometry.getGlobalShape()}; }
  ArrayType getLocalType() const { return {element, geometry.getPaddedShape()}; }
};

class ShardedArray {
public:
  static Result<ShardedArray> allocate(const ShardedArrayType &type);

  const ShardedArrayType &getType() const { return type; }
  std::byte *getShard(int64_t rank) const { return shards[rank].data(); }

  /// Cuts `global` into the shards. Along an axis that is partial by sum or prod, the first rank
  /// gets the value and the others the identity.
  void distribute(const Array &global);
  /// Joins the shards, and combines partial values.
  Result<Array> assemble() const;

private:
  explicit ShardedArray(ShardedArrayType type) : type(std::move(type)) {}

  ShardedArrayType type;
  std::vector<Buffer> shards;
};

} // namespace vmesh::rt
