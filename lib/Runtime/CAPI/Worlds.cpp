//===- Worlds.cpp - The C API's worlds ------------------------------------===//

#include "Objects.h"
#include "vmesh/Runtime/CudaWorld.h"
#include "vmesh/Runtime/Wires/Mpi.h"

using namespace vmesh;
using namespace vmesh::rt;

static_assert(VMESH_DEVICE_CUDA == static_cast<int>(DeviceKind::Cuda));

vmesh_world *rt::wrap(std::shared_ptr<World> world) {
  return new vmesh_world{std::make_shared<SharedWorld>(std::move(world))};
}

World &rt::unwrap(const vmesh_world *world) { return *world->shared->world; }

static Result<std::unique_ptr<Transport>> createMpiTransport(const MeshShape &mesh) {
  Result<std::shared_ptr<Wire>> wire = openMpiWire();
  return wire ? createWireTransport(mesh, *wire) : wire.getError();
}

static Result<std::unique_ptr<World>> createWorld(const MeshShape &mesh, int32_t device,
                                                  int32_t ranks) {
  if (device != VMESH_DEVICE_CPU && device != VMESH_DEVICE_CUDA)
    return Error{"there is no device of kind " + std::to_string(device)};
  if (ranks & ~(VMESH_RANKS_MPI | VMESH_RANKS_SHARE_GPUS))
    return Error{"there are no ranks of kind " + std::to_string(ranks)};
  bool isCpu = device == VMESH_DEVICE_CPU;
  CudaOptions options{.comm = ranks & VMESH_RANKS_SHARE_GPUS ? CudaComm::Copies : CudaComm::Nccl};
  if (!(ranks & VMESH_RANKS_MPI))
    return isCpu ? createThreadWorld(mesh) : createCudaWorld(mesh, options);
  Result<std::unique_ptr<Transport>> hosts = createMpiTransport(mesh);
  if (!hosts)
    return hosts.getError();
  return isCpu ? createCpuWorld(std::move(*hosts)) : createCudaWorld(std::move(*hosts), options);
}

vmesh_error *vmesh_world_create(vmesh_mesh mesh, int32_t device, int32_t ranks,
                                vmesh_world **world) {
  if (!world)
    return wrap(isNull("the place for the world"));
  Result<MeshShape> shape = unwrap(mesh);
  if (!shape)
    return wrap(shape.getError());
  Result<std::unique_ptr<World>> created = createWorld(*shape, device, ranks);
  if (!created)
    return wrap(created.getError());
  *world = wrap(std::move(*created));
  return nullptr;
}

void vmesh_world_free(vmesh_world *world) { delete world; }

vmesh_mesh vmesh_world_mesh(const vmesh_world *world) { return viewMesh(world->shared->axisSizes); }

int32_t vmesh_world_device(const vmesh_world *world) {
  return static_cast<int32_t>(unwrap(world).getDevice());
}

int64_t vmesh_world_num_local_ranks(const vmesh_world *world) {
  return std::ssize(unwrap(world).getLocalRanks());
}

const int64_t *vmesh_world_local_ranks(const vmesh_world *world) {
  return unwrap(world).getLocalRanks().data();
}
