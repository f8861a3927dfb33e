//===- CudaAbi.cpp - The functions that compiled code calls on a CUDA rank -===//

#include "vmesh/Runtime/CudaAbi.h"

#include "CudaRank.h"
#include "Hosts.h"

#include <cstring>

using namespace vmesh;
using namespace vmesh::rt;
using namespace vmesh::rt::cuda;

static CudaRank &get(Rank *rank) { return *static_cast<CudaRank *>(rank); }

DeviceStatus *vmesh_rt_cuda_status(Rank *rank) { return get(rank).getStatus(); }

int64_t vmesh_rt_cuda_check(Rank *rank, const char *message, const char *site) {
  return get(rank).getProgram().numberCheck({message, site});
}

void vmesh_rt_cuda_launch(Rank *rank, const void *image, const char *kernel,
                          const LaunchHeader *header, const uint64_t *parameters,
                          const char *site) {
  get(rank).attempt(site, [&] { return get(rank).launch(image, kernel, *header, parameters); });
}

void vmesh_rt_cuda_matmul(Rank *rank, const MatmulHeader *header, const void *lhs, const void *rhs,
                          void *out, const char *site) {
  get(rank).attempt(site, [&] { return get(rank).getMatmuls().multiply(*header, lhs, rhs, out); });
}

void vmesh_rt_cuda_matmul_tf32(Rank *rank, const MatmulHeader *header, const void *lhs,
                               const void *rhs, void *out, const char *site) {
  get(rank).attempt(site, [&] {
    return get(rank).getMatmuls().multiply(*header, lhs, rhs, out, {.allowsTf32 = true});
  });
}

int64_t vmesh_rt_cuda_routine(Rank *rank, const char *name, const RoutineHeader *header,
                              void *const *buffers, const char *site) {
  bool isDone = true;
  get(rank).attempt(
      site, [&] { return moveInto(isDone, get(rank).getRoutines().run(name, *header, buffers)); });
  return isDone;
}

const void *vmesh_rt_cuda_constant(Rank *rank, const void *host, int64_t bytes, const char *site) {
  const void *copy = nullptr;
  get(rank).attempt(
      site, [&] { return moveInto(copy, get(rank).getProgram().getConstant(host, bytes)); });
  return copy;
}

void vmesh_rt_cuda_read(Rank *rank, void *host, const void *device, int64_t bytes,
                        const char *site) {
  get(rank).attempt(site, [&] { return get(rank).synchronize(host, device, bytes); });
  if (rank->communicator.hasFailed())
    std::memset(host, 0, bytes);
}

void vmesh_rt_cuda_custom_call(Rank *rank, vmesh_custom_call body, void *const *buffers,
                               const int64_t *types, int64_t numOperands, int64_t numResults,
                               const char *site) {
  get(rank).attempt(site, [&]() -> Status {
    Device &device = get(rank).getDevice();
    VMESH_TRY(get(rank).synchronize());
    std::vector<Array> copies(numOperands + numResults);
    std::vector<void *> pointers;
    const int64_t *words = types;
    for (int64_t i = 0; i < std::ssize(copies); ++i) {
      ArrayType type = takeType(words);
      VMESH_TRY(moveInto(copies[i], Array::allocate(type)));
      pointers.push_back(copies[i].data());
      if (i < numOperands)
        VMESH_TRY(device.read(pointers[i], buffers[i], type.getByteSize()));
    }
    vmesh_rt_custom_call(rank, body, pointers.data(), types, numOperands, numResults, site);
    VMESH_TRY(checkRunning(rank->communicator));
    for (int64_t i = numOperands; i < std::ssize(copies); ++i)
      VMESH_TRY(device.write(buffers[i], pointers[i], copies[i].getType().getByteSize()));
    return {};
  });
}
