//===- Absent.cpp - A build without the CUDA toolkit ----------------------===//

#include "vmesh/Runtime/CudaWorld.h"
#include "vmesh/Runtime/Transport.h"

namespace vmesh::rt {

static Error refuse() {
  return {"this build of vmesh is for the CPU only; install the CUDA toolkit and NCCL, and build "
          "it again"};
}

CudaPlatform getInstalledCudaPlatform() {
  return {[](CudaLibrary, const char *) -> Result<void *> { return refuse(); }};
}

Result<std::unique_ptr<World>> createCudaWorld(const MeshShape &, const CudaOptions &) {
  return refuse();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
Result<std::unique_ptr<World>> createCudaWorld(std::unique_ptr<Transport>, const CudaOptions &) {
  return refuse();
}

} // namespace vmesh::rt
