//===- Fft.h - What is used of cuFFT --------------------------------------===//

#pragma once

#include "vmesh/Runtime/CudaLibraries.h"

#include <cufftXt.h>

#define VMESH_CUFFT_FUNCTIONS(X)                                                                   \
  X(cufftCreate)                                                                                   \
  X(cufftDestroy)                                                                                  \
  X(cufftSetAutoAllocation)                                                                        \
  X(cufftSetStream)                                                                                \
  X(cufftSetWorkArea)                                                                              \
  X(cufftXtMakePlanMany)                                                                           \
  X(cufftXtExec)

namespace vmesh::rt {

// NOLINTNEXTLINE(bugprone-macro-parentheses, readability-identifier-naming)
VMESH_CUDA_TABLE(FftApi, Fft, VMESH_CUFFT_FUNCTIONS);

} // namespace vmesh::rt
