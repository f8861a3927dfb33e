//===- ShardedArray.cpp - A global array as one buffer for each rank ------===//

#include "vmesh/Runtime/ShardedArray.h"

#include "Box.h"

#include <algorithm>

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

Result<ShardedArray> ShardedArray::allocate(World &world, const ShardedArrayType &type) {
  std::vector<Memory> shards;
  for (int64_t rank : world.getLocalRanks()) {
    Result<Memory> shard = world.allocate(rank, type.getLocalType().getByteSize());
    if (!shard)
      return shard.getError();
    shards.push_back(std::move(*shard));
  }
  return ShardedArray(world, type, std::move(shards));
}

const Memory &ShardedArray::getMemory(int64_t rank) const {
  std::span<const int64_t> local = world->getLocalRanks();
  return shards[std::ranges::lower_bound(local, rank) - local.begin()];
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

static void cutShard(const ShardedArrayType &type, int64_t rank, const std::byte *global,
                     std::byte *shard) {
  ShardBox box(type.geometry, rank);
  std::optional<float> filler = getFiller(type.geometry, rank);
  if (!filler)
    return copyBox(type.element, box.sizes, global, box.inGlobal, shard, box.inShard);
  visitElementType(type.element, [&](auto zero) {
    using T = decltype(zero);
    std::fill_n(reinterpret_cast<T *>(shard), countElements(box.padded), static_cast<T>(*filler));
  });
}

Status ShardedArray::distribute(const std::byte *global) {
  int64_t bytes = type.getLocalType().getByteSize();
  for (int64_t rank : world->getLocalRanks()) {
    if (world->getDevice() == DeviceKind::Cpu) {
      cutShard(type, rank, global, getShard(rank));
      continue;
    }
    Result<Buffer> staged = Buffer::allocate(bytes);
    if (!staged)
      return staged.getError();
    cutShard(type, rank, global, staged->data());
    if (Status written = world->write(rank, getShard(rank), staged->data(), bytes); !written)
      return written;
  }
  return {};
}

/// `storage` keeps what is returned alive.
static Result<const std::byte *> viewOnHost(const ShardedArray &array, int64_t rank,
                                            Buffer &storage) {
  World &world = array.getWorld();
  if (world.getDevice() == DeviceKind::Cpu)
    return array.getShard(rank);
  int64_t bytes = array.getType().getLocalType().getByteSize();
  Result<Buffer> staged = Buffer::allocate(bytes);
  if (!staged)
    return staged.getError();
  storage = std::move(*staged);
  if (Status status = world.read(rank, storage.data(), array.getShard(rank), bytes); !status)
    return status.getError();
  return storage.data();
}

/// Combines `rank`'s shard with its peers' along the partial axes from `axis` on. `storage` keeps
/// what is returned alive.
static Result<const std::byte *> combinePartials(const ShardedArray &array, int64_t rank,
                                                 size_t axis, Buffer &storage) {
  const ShardGeometry &geometry = array.getType().geometry;
  if (axis == geometry.getPlacements().size())
    return viewOnHost(array, rank, storage);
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
  if (std::ssize(shards) != world->getMesh().getNumRanks())
    return Error{"other processes hold some of the array's shards"};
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
