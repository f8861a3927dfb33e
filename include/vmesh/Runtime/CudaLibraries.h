//===- CudaLibraries.h - What every run may use of NVIDIA's libraries -----===//
//
// Each library is a table of function pointers, typed by its own header and filled by a
// CudaPlatform. Nothing is linked. cuda.h renames many functions with macros (cuMemAlloc is
// cuMemAlloc_v2), and those rename the members and the symbols here too.
//
// Include this only where VMESH_HAVE_CUDA is defined.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Runtime/CudaPlatform.h"

#include <cublasLt.h>
#include <cuda.h>
#include <nccl.h>

// Streams are non-blocking. The null stream is given only to cuEventRecord. Capture is
// thread-local, and takes in a second stream through events.
#define VMESH_CUDA_DRIVER_FUNCTIONS(X)                                                             \
  X(cuInit)                                                                                        \
  X(cuDriverGetVersion)                                                                            \
  X(cuGetErrorString)                                                                              \
  X(cuDeviceGetCount)                                                                              \
  X(cuDeviceGet)                                                                                   \
  X(cuDeviceGetUuid)                                                                               \
  X(cuDeviceTotalMem)                                                                              \
  X(cuDeviceCanAccessPeer)                                                                         \
  X(cuCtxEnablePeerAccess)                                                                         \
  X(cuDevicePrimaryCtxRetain)                                                                      \
  X(cuDevicePrimaryCtxRelease)                                                                     \
  X(cuCtxPushCurrent)                                                                              \
  X(cuCtxPopCurrent)                                                                               \
  X(cuMemAlloc)                                                                                    \
  X(cuMemFree)                                                                                     \
  X(cuMemAllocHost)                                                                                \
  X(cuMemFreeHost)                                                                                 \
  X(cuMemcpyHtoDAsync)                                                                             \
  X(cuMemcpyDtoHAsync)                                                                             \
  X(cuMemcpyDtoDAsync)                                                                             \
  X(cuMemcpyPeerAsync)                                                                             \
  X(cuStreamCreateWithPriority)                                                                    \
  X(cuStreamDestroy)                                                                               \
  X(cuStreamQuery)                                                                                 \
  X(cuStreamSynchronize)                                                                           \
  X(cuStreamWaitEvent)                                                                             \
  X(cuStreamBeginCapture)                                                                          \
  X(cuStreamEndCapture)                                                                            \
  X(cuEventCreate)                                                                                 \
  X(cuEventDestroy)                                                                                \
  X(cuEventRecord)                                                                                 \
  X(cuGraphInstantiateWithFlags)                                                                   \
  X(cuGraphLaunch)                                                                                 \
  X(cuGraphDestroy)                                                                                \
  X(cuGraphExecDestroy)                                                                            \
  X(cuModuleLoadData)                                                                              \
  X(cuModuleUnload)                                                                                \
  X(cuModuleGetFunction)                                                                           \
  X(cuFuncSetAttribute)                                                                            \
  X(cuLaunchKernel)

// Matrices are column-major. The attributes that are set: TRANSA, TRANSB and an epilogue's;
// BATCH_COUNT and STRIDED_BATCH_OFFSET; MAX_WORKSPACE_BYTES, REDUCTION_SCHEME_MASK and
// MIN_ALIGNMENT_*_BYTES.
#define VMESH_CUBLASLT_FUNCTIONS(X)                                                                \
  X(cublasLtCreate)                                                                                \
  X(cublasLtDestroy)                                                                               \
  X(cublasLtGetStatusString)                                                                       \
  X(cublasLtMatmulDescCreate)                                                                      \
  X(cublasLtMatmulDescDestroy)                                                                     \
  X(cublasLtMatmulDescSetAttribute)                                                                \
  X(cublasLtMatrixLayoutCreate)                                                                    \
  X(cublasLtMatrixLayoutDestroy)                                                                   \
  X(cublasLtMatrixLayoutSetAttribute)                                                              \
  X(cublasLtMatmulPreferenceCreate)                                                                \
  X(cublasLtMatmulPreferenceDestroy)                                                               \
  X(cublasLtMatmulPreferenceSetAttribute)                                                          \
  X(cublasLtMatmulAlgoGetHeuristic)                                                                \
  X(cublasLtMatmul)

// Communicators are non-blocking, and each is used by one thread. Sends and receives are always in
// a group, and so is ncclCommAbort, which ends every communicator.
#define VMESH_NCCL_FUNCTIONS(X)                                                                    \
  X(ncclGetVersion)                                                                                \
  X(ncclGetErrorString)                                                                            \
  X(ncclGetUniqueId)                                                                               \
  X(ncclCommInitRankConfig)                                                                        \
  X(ncclCommGetAsyncError)                                                                         \
  X(ncclCommAbort)                                                                                 \
  X(ncclGroupStart)                                                                                \
  X(ncclGroupEnd)                                                                                  \
  X(ncclAllReduce)                                                                                 \
  X(ncclReduceScatter)                                                                             \
  X(ncclAllGather)                                                                                 \
  X(ncclBroadcast)                                                                                 \
  X(ncclSend)                                                                                      \
  X(ncclRecv)

/// The symbol that a call of `function` would link to, as a string.
#define VMESH_CUDA_SYMBOL(function) VMESH_CUDA_QUOTE(function)
#define VMESH_CUDA_QUOTE(text) #text

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define VMESH_DECLARE_POINTER(function) decltype(&::function) function = nullptr;
#define VMESH_RESOLVE(function)                                                                    \
  if (Result<void *> found = platform.resolve(kLibrary, VMESH_CUDA_SYMBOL(function)))              \
    api.function = reinterpret_cast<decltype(api.function)>(*found);                               \
  else                                                                                             \
    return found.getError();
#define VMESH_CUDA_TABLE(Api, library, FUNCTIONS)                                                  \
  struct Api {                                                                                     \
    static constexpr CudaLibrary kLibrary = CudaLibrary::library;                                  \
    static Result<Api> load(const CudaPlatform &platform) {                                        \
      Api api;                                                                                     \
      FUNCTIONS(VMESH_RESOLVE)                                                                     \
      return api;                                                                                  \
    }                                                                                              \
    FUNCTIONS(VMESH_DECLARE_POINTER)                                                               \
  }

namespace vmesh::rt {

VMESH_CUDA_TABLE(DriverApi, Driver, VMESH_CUDA_DRIVER_FUNCTIONS);
VMESH_CUDA_TABLE(BlasApi, BlasLt, VMESH_CUBLASLT_FUNCTIONS);
VMESH_CUDA_TABLE(NcclApi, Nccl, VMESH_NCCL_FUNCTIONS);

// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

} // namespace vmesh::rt
