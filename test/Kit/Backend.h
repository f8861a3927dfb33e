//===- Backend.h - Real GPUs or emulated ones, as the runner is linked ----===//

#pragma once

#include "vmesh-c/runtime.h"
#include "vmesh/Runtime/CudaPlatform.h"

namespace vmesh::kit {

rt::CudaPlatform getPlatform();
vmesh_error *createCudaWorld(vmesh_mesh mesh, bool shareGpus, vmesh_world **world);

} // namespace vmesh::kit
