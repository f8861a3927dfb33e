//===- Abi.h - What compiled code and the runtime expect of each other ----===//
//
// A `site` is the start of an error message, such as "model.mlir:12:5: error: ". Nothing here
// unwinds: once any rank has failed, launches and collectives return at once, so every rank runs
// through to the end of its program. Kernels stay within their buffers whatever the data.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Base/custom_call.h"

#include <cstdint>

namespace vmesh::rt {

class Rank;

/// One rank's program. `buffers` holds the arguments, the results, and last the arena.
using EntryFn = void (*)(Rank *rank, void *const *buffers);

/// Runs tasks `begin` to `end` of a kernel. `scratch` is kScratchBytes that no other thread uses.
using KernelFn = void (*)(void *const *operands, int64_t begin, int64_t end, void *scratch);
/// The first kPackingBytes serve one kernel, and the rest the buffers of a tile.
constexpr int64_t kPackingBytes = int64_t{3} << 20, kScratchBytes = int64_t{6} << 20;

enum class CollectiveKind : int64_t {
  AllReduce,
  AllGather,
  ReduceScatter,
  AllToAll,
  Broadcast,
  Permute
};

/// The constant part of a collective call. Compiled code writes it as an array of i64, with the
/// input's shape straight after it.
struct CollectiveHeader {
  CollectiveKind kind;
  int64_t axes;
  int64_t elementType;
  int64_t combiner;
  /// The dim that is cut into one block for each rank, or -1.
  int64_t splitDim;
  /// The dim along which the ranks' blocks are joined, or -1.
  int64_t concatDim;
  /// The root of a broadcast, or the shift of a permute.
  int64_t peer;
  int64_t ndim;
};

/// The same for a send or a receive.
struct MessageHeader {
  int64_t axes;
  int64_t tag;
  int64_t elementType;
  int64_t ndim;
};

/// An array as lines along one dim: `outer` groups of `inner` interleaved lines of `length`.
struct Lines {
  int64_t elementType;
  int64_t outer, length, inner;
};

/// Fourier transforms along lines. A task is kTransformLines lines that share their outer index,
/// or any that many if `inner` is 1.
struct Transform {
  /// The widest vectors to use, and the size of a real number.
  int64_t vectorBits, realBytes;
  int64_t outer, inner;
  int64_t inputLength, length, outputLength;
  int64_t isInputReal, isInverse;
};
constexpr int64_t kTransformLines = 16;

enum class MatrixRoutine : int64_t { Cholesky, Lu, Qr, Solve };

/// A batch of matrices of `rows` by `columns`. Those of a solve are its right-hand sides.
struct Matrices {
  struct Strides {
    int64_t offset, batch, row, column;
  };
  int64_t vectorBits, realBytes;
  MatrixRoutine routine;
  int64_t batch, rows, columns;
  int64_t isUpper, isUnit;
  /// Only a solve has a triangle. The results are row-major.
  Strides input, triangle;
};

} // namespace vmesh::rt

extern "C" {
uint64_t vmesh_rt_seed(vmesh::rt::Rank *rank);
int64_t vmesh_rt_index_in_group(vmesh::rt::Rank *rank, int64_t axes);
/// `work` is a rough count of operations, which decides whether more threads are worth waking.
void vmesh_rt_launch(vmesh::rt::Rank *rank, vmesh::rt::KernelFn kernel, void *const *operands,
                     int64_t tasks, int64_t work);
/// A kernel asks this now and then in a long loop. Once it is 1 it stays so, and what the kernel
/// computes no longer matters, but must not reach a donated argument.
int64_t vmesh_rt_must_stop();
void vmesh_rt_collective(vmesh::rt::Rank *rank, const vmesh::rt::CollectiveHeader *header,
                         const void *input, void *output, const char *site);
void vmesh_rt_send(vmesh::rt::Rank *rank, const vmesh::rt::MessageHeader *header, const void *data,
                   int64_t peer, const char *site);
void vmesh_rt_receive(vmesh::rt::Rank *rank, const vmesh::rt::MessageHeader *header, void *data,
                      int64_t peer, const char *site);
void vmesh_rt_scan(vmesh::rt::Rank *rank, const vmesh::rt::Lines *lines, int64_t combiner,
                   const void *input, void *output);
/// `buffers` holds the keys, the labels, and room for the first `kept` of each line of both.
/// If the labels are that room, each is its index.
void vmesh_rt_sort(vmesh::rt::Rank *rank, const vmesh::rt::Lines *lines, int64_t kept,
                   int64_t descending, void *const *buffers);
/// The same, for a program that reads none of the first `skipped` of a line.
void vmesh_rt_select(vmesh::rt::Rank *rank, const vmesh::rt::Lines *lines, int64_t skipped,
                     int64_t kept, int64_t descending, void *const *buffers);
/// The body of a kernel. `roots` has the real and imaginary part of exp(-2 pi i j / length) for
/// each j.
void vmesh_rt_transform(const vmesh::rt::Transform *transform, const void *roots, const void *input,
                        void *output, int64_t begin, int64_t end, void *scratch);
/// `buffers` holds the input, the triangle if there is one, and the results.
void vmesh_rt_matrices(vmesh::rt::Rank *rank, const vmesh::rt::Matrices *matrices,
                       void *const *buffers);
/// Notes that the work before it is done, and that `step` begins.
void vmesh_rt_mark(vmesh::rt::Rank *rank, int64_t step);
/// 0 once any rank has failed.
int64_t vmesh_rt_is_running(vmesh::rt::Rank *rank);
/// Stops the run with `message`, in which `{}` stands for `witness`.
void vmesh_rt_fail(vmesh::rt::Rank *rank, const char *message, int64_t witness, const char *site);
/// `types` holds the element type, ndim and shape of each operand, and then of each result.
void vmesh_rt_custom_call(vmesh::rt::Rank *rank, vmesh_custom_call body, void *const *buffers,
                          const int64_t *types, int64_t numOperands, int64_t numResults,
                          const char *site);
}
