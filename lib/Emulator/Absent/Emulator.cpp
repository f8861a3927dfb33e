//===- Emulator.cpp - The emulator of a build without CUDA's headers ------===//

#include "vmesh/Emulator/Emulator.h"

namespace vmesh::emu {

rt::CudaPlatform getPlatform() {
  return {[](rt::CudaLibrary, const char *) -> Result<void *> {
    return Error{"this build of vmesh has no emulator; install the CUDA toolkit and build again"};
  }};
}

void configure(const Options &) {}
Counters getCounters() { return {}; }
void resetCounters() {}

} // namespace vmesh::emu
