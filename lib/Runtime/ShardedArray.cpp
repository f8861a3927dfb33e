//===- ShardedArray.cpp - A global array as one buffer for each rank ------===//

#include "vmesh/Runtime/ShardedArray.h"

#include "Box.h"

namespace vmesh::rt {
namespace {

/// A rank's real elements, as a box in the global array and in the rank's buffer.
struct ShardBox {
  ShardBox(const ShardGeometry &geometry, int64_t rank)
      : padded(geometry.getPaddedShape()), inGlobal{geometry.getGlobalShape(), {}},
        inShard(BoxPosition::along(padded, -1, 0)) {
    for (Chunk<int64_t> chunk : geometry.getShard(rank)) {
      inGlobal.origin.push_back(chunk.offset);
      sizes.push_back(chunk.size);
    }
  }
  Shape padded, sizes;
  BoxPosition inGlobal, inShard;
};

} // namespace

Result<ShardedArray> ShardedArray::allocate(const ShardedArrayType &type) {
  ShardedArray array(type);
  for (int64_t rank = 0; rank < type.geometry.getMesh().getNumRanks(); ++rank) {
    Result<Buffer> shard = Buffer::allocate(type.getLocalType().getByteSize());
    if (!shard)
      return shard.getError();
    array.shards.push_back(std::move(*shard));
  }
  return array;
}

/// The value that fills `rank`'s shard in place of data, if there is one. The innermost axis that
/// wants an identity decides: its group then combines to whatever its first rank holds.
static std::optional<float> getFiller(const ShardGeometry &geometry, int64_t rank) {
  for (size_t axis = geometry.getPlacements().size(); axis-- > 0;) {
    Placement placement = geometry.getPlacements()[axis];
    if (geometry.getMesh().getCoordinate(rank, axis) == 0)
      continue;
    // Adding +0 would turn a -0 into +0.
    if (placement == Placement::partial(Combiner::Sum))
      return -0.0F;
    if (placement == Placement::partial(Combiner::Prod))
      return 1.0F;
  }
  return std::nullopt;
}

void ShardedArray::distribute(const Array &global) {
  for (int64_t rank = 0; rank < std::ssize(shards); ++rank) {
    ShardBox box(type.geometry, rank);
    std::optional<float> filler = getFiller(type.geometry, rank);
    if (!filler) {
      copyBox(type.element, box.sizes, global.data(), box.inGlobal, getShard(rank), box.inShard);
      continue;
    }
    visitElementType(type.element, [&](auto zero) {
      using T = decltype(zero);
      std::fill_n(reinterpret_cast<T *>(getShard(rank)), countElements(box.padded),
                  static_cast<T>(*filler));
    });
  }
}

/// Combines `rank`'s shard with its peers' along the partial axes from `axis` on. `storage` keeps
/// what is returned alive.
static Result<const std::byte *> combinePartials(const ShardedArray &array, int64_t rank,
                                                 size_t axis, Buffer &storage) {
  const ShardGeometry &geometry = array.getType().geometry;
  if (axis == geometry.getPlacements().size())
    return array.getShard(rank);
  Placement placement = geometry.getPlacements()[axis];
  if (!placement.isPartial())
    return combinePartials(array, rank, axis + 1, storage);

  std::vector<int64_t> group = geometry.getMesh().getGroup(rank, axisBit(axis));
  std::vector<Buffer> partStorage(group.size());
  std::vector<const std::byte *> parts;
  for (size_t i = 0; i < group.size(); ++i) {
    Result<const std::byte *> part = combinePartials(array, group[i], axis + 1, partStorage[i]);
    if (!part)
      return part;
    parts.push_back(*part);
  }
  ArrayType local = array.getType().getLocalType();
  Result<Buffer> combined = Buffer::allocate(local.getByteSize());
  if (!combined)
    return combined.getError();
  storage = std::move(*combined);
  combine(local.element, placement.getCombiner(), parts, 0, storage.data(),
          countElements(local.shape));
  return storage.data();
}

Result<Array> ShardedArray::assemble() const {
  Result<Array> global = Array::allocate(type.getGlobalType());
  if (!global)
    return global;
  AxisSet unsplit = 0;
  for (size_t axis = 0; axis < type.geometry.getPlacements().size(); ++axis)
    if (!type.geometry.getPlacements()[axis].isShard())
      unsplit |= axisBit(axis);

  for (int64_t rank = 0; rank < std::ssize(shards); ++rank) {
    if (type.geometry.getMesh().getIndexInGroup(rank, unsplit) != 0)
      continue;
    Buffer storage;
    Result<const std::byte *> shard = combinePartials(*this, rank, 0, storage);
    if (!shard)
      return shard.getError();
    ShardBox box(type.geometry, rank);
    copyBox(type.element, box.sizes, *shard, box.inShard, global->data(), box.inGlobal);
  }
  return global;
}

} // namespace vmesh::rt
