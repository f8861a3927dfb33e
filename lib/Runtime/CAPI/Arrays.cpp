//===- Arrays.cpp - The C API's sharded arrays ----------------------------===//

#include "Objects.h"

using namespace vmesh;
using namespace vmesh::rt;

const ShardedArray &rt::unwrap(const vmesh_array *array) { return array->array; }

static Result<ShardedArrayType> checkRequest(const vmesh_world *world, const vmesh_type *type,
                                             vmesh_array **array) {
  if (!world || !array)
    return isNull(world ? "the place for the array" : "the world");
  Result<ShardedArrayType> checked = unwrap(type);
  const MeshShape &mesh = unwrap(world).getMesh();
  if (checked && !isSame(checked->geometry.getMesh(), mesh))
    return Error{"the type has a mesh of " + describe(checked->geometry.getMesh()) +
                 ", but the world has one of " + describe(mesh)};
  return checked;
}

vmesh_error *vmesh_array_allocate(vmesh_world *world, const vmesh_type *type, vmesh_array **array) {
  Result<ShardedArrayType> checked = checkRequest(world, type, array);
  if (!checked)
    return wrap(checked.getError());
  auto bytes = static_cast<double>(checked->getLocalType().getByteSize());
  if (Status fits = unwrap(world).checkFits(bytes); !fits)
    return wrap(fits);
  Result<ShardedArray> allocated = ShardedArray::allocate(unwrap(world), *checked);
  if (!allocated)
    return wrap(allocated.getError());
  *array = new vmesh_array(world->shared, std::move(*allocated));
  return nullptr;
}

vmesh_error *vmesh_array_adopt(vmesh_world *world, const vmesh_type *type, void *const *shards,
                               void (*release)(void *), void *context, vmesh_array **array) {
  constexpr int64_t kCudaAlignment = 16;
  std::shared_ptr<void> owner(context, release ? release : +[](void *) {});
  Result<ShardedArrayType> checked = checkRequest(world, type, array);
  if (!checked)
    return wrap(checked.getError());
  if (!shards)
    return wrap(isNull("the list of shards"));

  World &target = unwrap(world);
  int64_t alignment =
      target.getDevice() == DeviceKind::Cuda ? kCudaAlignment : getByteWidth(checked->element);
  std::vector<Memory> memory;
  for (int64_t rank : target.getLocalRanks()) {
    void *shard = shards[memory.size()];
    if (!shard && checked->getLocalType().getByteSize() > 0)
      return wrap(isNull("the shard of rank " + std::to_string(rank)));
    if (reinterpret_cast<uintptr_t>(shard) % alignment != 0)
      return wrap(Error{"the shard of rank " + std::to_string(rank) + " is not aligned to " +
                        std::to_string(alignment) + " bytes"});
    memory.emplace_back(owner, static_cast<std::byte *>(shard));
  }
  *array = new vmesh_array(world->shared, ShardedArray(target, *checked, std::move(memory)));
  return nullptr;
}

void vmesh_array_free(vmesh_array *array) { delete array; }

const vmesh_type *vmesh_array_type(const vmesh_array *array) { return array->type.get(); }

static bool isLocal(const vmesh_array *array, int64_t rank) {
  return std::ranges::binary_search(array->array.getWorld().getLocalRanks(), rank);
}

void *vmesh_array_shard(const vmesh_array *array, int64_t rank) {
  return isLocal(array, rank) ? array->array.getShard(rank) : nullptr;
}

static Status checkHostArray(const ArrayType &type, const void *host, int64_t bytes) {
  if (bytes != type.getByteSize())
    return Error{"a " + type.str() + " array takes " + std::to_string(type.getByteSize()) +
                 " bytes, but got " + std::to_string(bytes)};
  if (!host && bytes > 0)
    return isNull("the host's memory");
  return {};
}

/// `copy` is given the world and the shard.
static vmesh_error *copyShard(const vmesh_array *array, int64_t rank, const void *host,
                              int64_t bytes, auto copy) {
  if (!array)
    return wrap(isNull("the array"));
  if (!isLocal(array, rank))
    return wrap(Error{"rank " + std::to_string(rank) + " does not live in this process"});
  if (Status checked = checkHostArray(array->array.getType().getLocalType(), host, bytes);
      !checked || bytes == 0)
    return wrap(checked);
  std::lock_guard lock(array->owner->turn);
  return wrap(copy(array->array.getWorld(), array->array.getShard(rank)));
}

vmesh_error *vmesh_array_read_shard(const vmesh_array *array, int64_t rank, void *host,
                                    int64_t bytes) {
  return copyShard(array, rank, host, bytes,
                   [&](World &world, void *shard) { return world.read(rank, host, shard, bytes); });
}

vmesh_error *vmesh_array_write_shard(vmesh_array *array, int64_t rank, const void *host,
                                     int64_t bytes) {
  return copyShard(array, rank, host, bytes, [&](World &world, void *shard) {
    return world.write(rank, shard, host, bytes);
  });
}

vmesh_error *vmesh_array_copy(vmesh_array *target, const vmesh_array *source) {
  if (!target || !source)
    return wrap(isNull("an array"));
  if (target->owner != source->owner || !isSame(target->array.getType(), source->array.getType()))
    return wrap(Error{"a copy needs two arrays of one world and one type"});
  std::lock_guard lock(target->owner->turn);
  World &world = target->array.getWorld();
  int64_t bytes = source->array.getType().getLocalType().getByteSize();
  for (int64_t rank : world.getLocalRanks()) {
    void *to = target->array.getShard(rank), *from = source->array.getShard(rank);
    if (Status copied = to == from ? Status() : world.copy(rank, to, from, bytes); !copied)
      return wrap(copied);
  }
  return nullptr;
}

static Status checkGlobal(const vmesh_array *array, const void *global, int64_t bytes) {
  return checkHostArray(array->array.getType().getGlobalType(), global, bytes);
}

vmesh_error *vmesh_array_distribute(vmesh_array *array, const void *global, int64_t bytes) {
  if (!array)
    return wrap(isNull("the array"));
  if (Status checked = checkGlobal(array, global, bytes); !checked)
    return wrap(checked);
  std::lock_guard lock(array->owner->turn);
  return wrap(array->array.distribute(static_cast<const std::byte *>(global)));
}

vmesh_error *vmesh_array_assemble(const vmesh_array *array, void *global, int64_t bytes) {
  if (!array)
    return wrap(isNull("the array"));
  std::lock_guard lock(array->owner->turn);
  if (Status checked = agree(array->array.getWorld().getPeers(), checkGlobal(array, global, bytes));
      !checked)
    return wrap(checked);
  return wrap(array->array.assembleInto(static_cast<std::byte *>(global)));
}
