//===- EmulatedBackend.cpp - The emulator's GPUs, to test the kit itself --===//

#include "Backend.h"
#include "vmesh/Emulator/Emulator.h"
#include "vmesh/Runtime/CudaWorld.h"
#include "vmesh/Runtime/Handles.h"

namespace vmesh::kit {

rt::CudaPlatform getPlatform() { return emu::getPlatform(); }

vmesh_error *createCudaWorld(vmesh_mesh mesh, bool shareGpus, vmesh_world **world) {
  Result<std::unique_ptr<rt::World>> created = rt::createCudaWorld(
      *rt::unwrap(mesh), {getPlatform(), shareGpus ? rt::CudaComm::Copies : rt::CudaComm::Nccl});
  if (!created)
    return rt::wrap(created.getError());
  *world = rt::wrap(std::move(*created));
  return nullptr;
}

} // namespace vmesh::kit
