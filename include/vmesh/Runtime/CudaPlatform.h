//===- CudaPlatform.h - Where the driver and NVIDIA's libraries come from -===//

#pragma once

#include "vmesh/Base/Result.h"
#include "vmesh/Base/Routines.h"

#include <cstdint>
#include <functional>

namespace vmesh::rt {

enum class CudaLibrary : uint8_t { Driver, BlasLt, Nccl, Runtime, Dnn, Fft, Solver, Blas };

/// A library's way to do one RoutineCall, on one stream.
struct RoutinePlan {
  /// Queues the work. It writes only to the results and to the workspace.
  std::function<Status(void *const *buffers, void *workspace)> queue;
  int64_t workspaceBytes = 0;
  /// Whether it may be part of a CUDA graph.
  bool isRecordable = true;
};

/// The real libraries, or stand-ins for them. CudaLibraries.h lists what is asked of each.
struct CudaPlatform {
  /// Finds a function by its versioned name, such as "cuMemAlloc_v2". Any thread may call it. A
  /// library is asked for only when a program needs it.
  std::function<Result<void *>(CudaLibrary library, const char *symbol)> resolve;
  /// Whether modules are wrapped LLVM bitcode, and not PTX or fatbins.
  bool takesBitcode = false;
  /// If it is set, it does every routine in the place of that one's library.
  std::function<Result<RoutinePlan>(const RoutineCall &call, void *stream)> standIn;
};

/// Opens this machine's libraries, each when it is first needed.
CudaPlatform getInstalledCudaPlatform();

} // namespace vmesh::rt
