//===- ShardedArray.cpp - A global array as one buffer for each rank ------===//

#include "vmesh/Runtime/ShardedArray.h"

#include "Box.h"
#include "vmesh/Runtime/Transport.h"

#include <algorithm>

namespace vmesh::rt {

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

/// `source` holds the rank's real elements at `from`.
static Status fillShard(const ShardedArray &array, int64_t rank, const std::byte *source,
                        const BoxPosition &from) {
  const ShardedArrayType &type = array.getType();
  World &world = array.getWorld();
  bool isOnHost = world.getDevice() == DeviceKind::Cpu;
  int64_t bytes = type.getLocalType().getByteSize();
  Result<Buffer> staged = isOnHost ? Buffer() : Buffer::allocate(bytes);
  if (!staged)
    return staged.getError();
  std::byte *shard = isOnHost ? array.getShard(rank) : staged->data();

  ShardBox box(type.geometry, rank);
  if (std::optional<float> filler = getFiller(type.geometry, rank))
    visitElementType(type.element, [&](auto zero) {
      using T = decltype(zero);
      std::fill_n(reinterpret_cast<T *>(shard),
                  countElements(box.padded) * countParts(type.element), static_cast<T>(*filler));
    });
  else
    copyBox(type.element, box.sizes, source, from, shard, box.inShard);
  return isOnHost ? Status() : world.write(rank, array.getShard(rank), shard, bytes);
}

Status ShardedArray::distribute(const std::byte *global) {
  for (int64_t rank : world->getLocalRanks())
    if (Status filled = fillShard(*this, rank, global, ShardBox(type.geometry, rank).inGlobal);
        !filled)
      return filled;
  return {};
}

Status ShardedArray::distributePart(int64_t rank, const Array &part) {
  return fillShard(*this, rank, part.data(), BoxPosition::along(part.getType().shape, -1, 0));
}

Status ShardedArray::copyFrom(const ShardedArray &source) {
  int64_t bytes = type.getLocalType().getByteSize();
  for (int64_t rank : world->getLocalRanks())
    if (Status copied = world->copy(rank, getShard(rank), source.getShard(rank), bytes); !copied)
      return copied;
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

/// The same, where each rank is a process.
static Result<const std::byte *> combinePartials(const ShardedArray &array,
                                                 Communicator &communicator, Buffer &storage) {
  ArrayType local = array.getType().getLocalType();
  const std::vector<Placement> &placements = array.getType().geometry.getPlacements();
  Result<const std::byte *> shard = viewOnHost(array, communicator.getRank(), storage);
  for (size_t axis = placements.size(); shard && axis-- > 0;) {
    if (!placements[axis].isPartial())
      continue;
    Result<Buffer> combined = Buffer::allocate(local.getByteSize());
    if (!combined)
      return combined.getError();
    communicator.run({.axes = axisBit(axis),
                      .element = local.element,
                      .combiner = placements[axis].getCombiner(),
                      .inputShape = local.shape},
                     *shard, combined->data());
    storage = std::move(*combined);
    shard = storage.data();
  }
  return shard;
}

/// Of the ranks that hold the same part of the global array, the first owns it.
static bool isOwner(const ShardGeometry &geometry, int64_t rank) {
  for (size_t axis = 0; axis < geometry.getPlacements().size(); ++axis)
    if (!geometry.getPlacements()[axis].isShard() &&
        geometry.getMesh().getCoordinate(rank, axis) != 0)
      return false;
  return true;
}

/// Each owner in turn gives its part to `root`, or to all.
static Status passParts(const ShardedArray &array, Communicator &communicator,
                        std::optional<int64_t> root, const ShardedArray::PartVisitor &visit) {
  constexpr AxisSet kAllAxes = ~AxisSet{0};
  const ShardGeometry &geometry = array.getType().geometry;
  ArrayType local = array.getType().getLocalType();
  int64_t self = communicator.getRank();
  bool receives = root.value_or(self) == self;
  Buffer storage;
  Result<const std::byte *> own = combinePartials(array, communicator, storage);
  Result<Buffer> part = Buffer::allocate(receives ? local.getByteSize() : 0);
  if (!own || !part)
    return own ? part.getError() : own.getError();

  for (int64_t owner = 0; owner < geometry.getMesh().getNumRanks(); ++owner) {
    if (!isOwner(geometry, owner))
      continue;
    if (!root)
      communicator.run({.kind = CollectiveKind::Broadcast,
                        .axes = kAllAxes,
                        .element = local.element,
                        .inputShape = local.shape,
                        .peer = owner},
                       *own, part->data());
    if (root && self == owner)
      communicator.send({.axes = kAllAxes, .peer = *root, .type = local}, *own);
    if (root == self)
      communicator.receive({.axes = kAllAxes, .peer = owner, .type = local}, part->data());
    if (communicator.hasFailed())
      break;
    if (Status visited = receives ? visit(owner, part->data()) : Status(); !visited)
      return visited;
  }
  return {};
}

Status ShardedArray::visitParts(const PartVisitor &visit, std::optional<int64_t> root) const {
  if (Transport *peers = world->getPeers())
    return runTogether(*peers, [&](Communicator &communicator) {
      return passParts(*this, communicator, root, visit);
    });
  if (std::ssize(shards) != world->getMesh().getNumRanks())
    return Error{"other processes hold some of the array's shards"};
  for (int64_t rank : world->getLocalRanks()) {
    if (!isOwner(type.geometry, rank))
      continue;
    Buffer storage;
    Result<const std::byte *> shard = combinePartials(*this, rank, 0, storage);
    if (!shard)
      return shard.getError();
    if (Status visited = visit(rank, *shard); !visited)
      return visited;
  }
  return {};
}

Status ShardedArray::assembleInto(std::byte *global, std::optional<int64_t> root) const {
  auto place = [&](int64_t rank, const std::byte *shard) {
    ShardBox box(type.geometry, rank);
    copyBox(type.element, box.sizes, shard, box.inShard, global, box.inGlobal);
    return Status();
  };
  return visitParts(place, root);
}

Result<Array> ShardedArray::assemble(std::optional<int64_t> root) const {
  bool receives = !root || std::ranges::binary_search(world->getLocalRanks(), *root);
  Result<Array> global = receives ? Array::allocate(type.getGlobalType()) : Array();
  Status status = agree(world->getPeers(), global ? Status() : global.getError());
  if (status)
    status = assembleInto(global->data(), root);
  return status ? std::move(global) : status.getError();
}

/// Where each rank is a process.
static Status takeFirstReplica(ShardedArray &array, AxisSet axes, Communicator &communicator) {
  ArrayType local = array.getType().getLocalType();
  int64_t rank = communicator.getRank();
  Buffer storage;
  Result<const std::byte *> own = viewOnHost(array, rank, storage);
  Result<Buffer> first = Buffer::allocate(local.getByteSize());
  if (!own || !first)
    return own ? first.getError() : own.getError();
  communicator.run({.kind = CollectiveKind::Broadcast,
                    .axes = axes,
                    .element = local.element,
                    .inputShape = local.shape},
                   *own, first->data());
  if (communicator.hasFailed())
    return {};
  return array.getWorld().write(rank, array.getShard(rank), first->data(), local.getByteSize());
}

Status ShardedArray::restoreReplicas() {
  const MeshShape &mesh = type.geometry.getMesh();
  AxisSet axes = 0;
  for (size_t axis = 0; axis < mesh.getNumAxes(); ++axis)
    if (type.geometry.getPlacements()[axis].isReplicate() && mesh.getAxisSize(axis) > 1)
      axes |= axisBit(axis);
  if (!axes)
    return {};
  if (Transport *peers = world->getPeers())
    return runTogether(*peers, [&](Communicator &communicator) {
      return takeFirstReplica(*this, axes, communicator);
    });
  for (int64_t rank : world->getLocalRanks()) {
    int64_t first = mesh.getGroup(rank, axes).front();
    if (first == rank)
      continue;
    Buffer storage;
    Result<const std::byte *> shard = viewOnHost(*this, first, storage);
    if (!shard)
      return shard.getError();
    if (Status copied =
            world->write(rank, getShard(rank), *shard, type.getLocalType().getByteSize());
        !copied)
      return copied;
  }
  return {};
}

} // namespace vmesh::rt
