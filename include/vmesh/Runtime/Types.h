//===- Types.h - Checking, comparing and storing the types of a program ---===//

#pragma once

#include "vmesh/Runtime/Program.h"

namespace vmesh::rt {

/// These take numbers from outside, and refuse what is malformed or past vmesh's limits.
Result<MeshShape> makeMesh(std::span<const int64_t> sizes);
/// `kind` is 0 for replicate, 1 for shard and 2 for partial, and `value` the dim or the combiner.
Result<Placement> makePlacement(int64_t kind, int64_t value);
Result<ShardedArrayType> makeType(const MeshShape &mesh, int64_t element, const Shape &shape,
                                  std::span<const Placement> placements);

Shape getAxisSizes(const MeshShape &mesh);
/// What makePlacement takes.
std::pair<int32_t, int32_t> getKindAndValue(Placement placement);

bool isSame(const MeshShape &a, const MeshShape &b);
bool isSame(const ShardedArrayType &a, const ShardedArrayType &b);

/// `2x4`
std::string describe(const MeshShape &mesh);
/// `6x16xi64 [shard(0), replicate]`
std::string describe(const ShardedArrayType &type);

/// A few bytes for each tensor, the same on every machine. Every later release reads them.
std::string serialize(const EntryType &type);
Result<EntryType> deserializeEntryType(std::string_view bytes);

} // namespace vmesh::rt
