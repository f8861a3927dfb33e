//===- CudaAbi.h - What compiled host code calls on a CUDA rank -----------===//
//
// The entry function is an rt::EntryFn whose buffers are device pointers. Of Abi.h it may call
// collective, send and receive, with device pointers, and index_in_group, is_running and fail.
//
// Only `read` and `custom_call` wait for the device. A run that calls neither may be recorded as a
// CUDA graph and replayed without its entry function. So kernels take the seed from DeviceStatus;
// a program that calls vmesh_rt_seed is never recorded.
//
// Images, names, headers, constants and strings must be constants of the program: the runtime knows
// them by their addresses.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Runtime/Abi.h"

namespace vmesh::rt {

/// One for each rank, in device memory. The runtime resets it before each run, and reads it at the
/// end and in every call that waits. A kernel that finds a check violated does, atomically:
///
///   old = compare_and_swap(&failedCheck, 0, check);
///   if (old == 0 || old == check) witness = max(witness, its witness);
///
/// The kernels after it still run, so they must stay within their buffers whatever the data, and
/// write to a donated argument only while both `failedCheck` and `isAbandoned` are 0.
struct DeviceStatus {
  /// This rank may have received what another computed after a failed check. That one reports it.
  static constexpr int64_t kFailedElsewhere = -1;

  uint64_t seed = 0;
  /// A number from vmesh_rt_cuda_check, kFailedElsewhere, or 0.
  int64_t failedCheck = 0;
  int64_t witness = INT64_MIN;
  /// The runtime sets it before it aborts transfers, which lets the kernels behind them run.
  int64_t isAbandoned = 0;
};

/// The constant part of a launch, with a ParameterUse for each parameter straight after it.
struct LaunchHeader {
  int64_t gridX, gridY, gridZ;
  int64_t blockX, blockY, blockZ;
  /// Dynamic shared memory only.
  int64_t sharedBytes;
  int64_t numParameters;
};

/// What a kernel may touch through a parameter. It waits only for the collectives that it meets.
struct ParameterUse {
  /// 0 for a scalar, and for the DeviceStatus.
  int64_t bytes;
  int64_t isWritten;
};

/// out[b, r, c] is the sum over d of lhs[b, r, d] * rhs[b, d, c], and `out` is dense and row-major.
/// Strides count elements. Of the two strides within a matrix, one is 1 and the other at least the
/// size of that dim; the stride of a dim of size 1 is ignored. A batch stride may be 0.
struct MatmulHeader {
  /// f16 and bf16 accumulate in f32, and give f32 or their own type. f32 and f64 give their own.
  int64_t inputType, outputType;
  /// Each is from 1 to INT32_MAX.
  int64_t batch, rows, columns, depth;
  int64_t lhsBatchStride, lhsRowStride, lhsDepthStride;
  int64_t rhsBatchStride, rhsDepthStride, rhsColumnStride;
};

/// After it come the options, as doubles, and then the types as for vmesh_rt_custom_call.
struct RoutineHeader {
  int64_t numOperands, numResults, numOptions;
  /// Whether a product may round f32 to TF32, and whether a sum's order may differ between runs.
  int64_t allowsTf32, allowsAnyOrder;
};

} // namespace vmesh::rt

extern "C" {
/// A device pointer, to be passed to kernels.
vmesh::rt::DeviceStatus *vmesh_rt_cuda_status(vmesh::rt::Rank *rank);
/// The number, never 0, by which kernels report this check. In `message`, `{}` is the witness.
int64_t vmesh_rt_cuda_check(vmesh::rt::Rank *rank, const char *message, const char *site);
/// `image` is aligned to 8 bytes. It is a fatbin, PTX with a final 0, or, under emulation, bitcode
/// behind LLVM's wrapper header (magic 0x0B17C0DE), which gives its size. Each parameter has an
/// 8-byte slot, and a narrower one lies at the start of it. An empty grid launches nothing.
void vmesh_rt_cuda_launch(vmesh::rt::Rank *rank, const void *image, const char *kernel,
                          const vmesh::rt::LaunchHeader *header, const uint64_t *parameters,
                          const char *site);
void vmesh_rt_cuda_matmul(vmesh::rt::Rank *rank, const vmesh::rt::MatmulHeader *header,
                          const void *lhs, const void *rhs, void *out, const char *site);
/// The same, but f32 operands may be rounded to TF32.
void vmesh_rt_cuda_matmul_tf32(vmesh::rt::Rank *rank, const vmesh::rt::MatmulHeader *header,
                               const void *lhs, const void *rhs, void *out, const char *site);
/// Has a library do one of Routines.h. Gives 0 if it is missing or refuses: the caller then must.
int64_t vmesh_rt_cuda_routine(vmesh::rt::Rank *rank, const char *name,
                              const vmesh::rt::RoutineHeader *header, void *const *buffers,
                              const char *site);
/// The device's copy of a constant, which is made once. It is aligned to 256 bytes.
const void *vmesh_rt_cuda_constant(vmesh::rt::Rank *rank, const void *host, int64_t bytes,
                                   const char *site);
/// Waits for the device, reports a failed check, and copies. Gives zeros once the run has failed.
void vmesh_rt_cuda_read(vmesh::rt::Rank *rank, void *host, const void *device, int64_t bytes,
                        const char *site);
/// As vmesh_rt_custom_call, but `buffers` are on the device. The body is given copies on the host.
void vmesh_rt_cuda_custom_call(vmesh::rt::Rank *rank, vmesh_custom_call body, void *const *buffers,
                               const int64_t *types, int64_t numOperands, int64_t numResults,
                               const char *site);
}
