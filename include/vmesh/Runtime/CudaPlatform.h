//===- CudaPlatform.h - Where the driver, cuBLASLt and NCCL come from -----===//

#pragma once

#include "vmesh/Base/Result.h"

#include <cstdint>
#include <functional>

namespace vmesh::rt {

enum class CudaLibrary : uint8_t { Driver, BlasLt, Nccl };

/// The real libraries, or stand-ins for them. CudaLibraries.h lists what is asked of each.
struct CudaPlatform {
  /// Finds a function by its versioned name, such as "cuMemAlloc_v2". Any thread may call it. Only
  /// a program that needs cuBLASLt or NCCL asks for them.
  std::function<Result<void *>(CudaLibrary library, const char *symbol)> resolve;
  /// Whether modules are wrapped LLVM bitcode, and not PTX or fatbins.
  bool takesBitcode = false;
};

/// Opens this machine's libraries, each when it is first needed.
CudaPlatform getInstalledCudaPlatform();

} // namespace vmesh::rt
