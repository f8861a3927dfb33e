//===- InstalledBackend.cpp - This machine's GPUs, through the C API ------===//

#include "Backend.h"

namespace vmesh::kit {

rt::CudaPlatform getPlatform() { return rt::getInstalledCudaPlatform(); }

vmesh_error *createCudaWorld(vmesh_mesh mesh, bool shareGpus, vmesh_world **world) {
  return vmesh_world_create(mesh, VMESH_DEVICE_CUDA,
                            shareGpus ? VMESH_RANKS_SHARE_GPUS : VMESH_RANKS_THREADS, world);
}

} // namespace vmesh::kit
