//===- Emulator.h - CUDA devices, emulated on the CPU ---------------------===//
//
// Stand-ins for the driver, cuBLASLt and NCCL. Like the real ones, they are one set for the whole
// process, and any thread may call them. See docs/gpu-backend.md.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Emulator/Counters.h"
#include "vmesh/Emulator/Options.h"
#include "vmesh/Runtime/CudaPlatform.h"

namespace vmesh::emu {

/// Give this to `rt::createCudaWorld`. In a build without CUDA it resolves nothing.
rt::CudaPlatform getPlatform();

/// Until this is called, the options come from the VMESH_EMULATED_* environment variables.
void configure(const Options &options);

Counters getCounters();
void resetCounters();

} // namespace vmesh::emu
