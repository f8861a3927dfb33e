//===- CudaWorld.h - Ranks that run on CUDA devices -----------------------===//

#pragma once

#include "vmesh/Runtime/CudaPlatform.h"
#include "vmesh/Runtime/World.h"

namespace vmesh::rt {

/// How data goes from one rank's device to another's.
enum class CudaComm : uint8_t {
  /// NCCL if each rank has a GPU, and otherwise copies. Threads also copy if they have no NCCL.
  Best,
  /// Needs a GPU for each rank.
  Nccl,
  /// Ranks may share GPUs. Threads copy from device to device, and processes through their hosts.
  Copies,
};

/// A framework, such as PyTorch, whose process this is. Any thread may call its functions.
struct CudaFramework {
  /// Null if there is no room. Work on the calling thread's stream may still use the memory.
  std::function<Memory(int device, int64_t bytes)> allocate;
  /// The stream on which the calling thread's work goes.
  std::function<void *(int device)> getStream;
};

struct CudaOptions {
  CudaPlatform platform = getInstalledCudaPlatform();
  CudaComm comm = CudaComm::Best;
  /// The device of each local rank. By default a machine's ranks take its devices in turn, from
  /// `firstDevice`.
  std::vector<int> devices;
  int firstDevice = 0;
  /// With one, all memory is its own, and is held no longer than it must be.
  CudaFramework framework;
  /// Whether a repeated call is replayed as a CUDA graph.
  bool useGraphs = true;
  /// Whether f32 and f64 are summed across ranks in rank order, as on the CPU, and not in NCCL's.
  bool combineInRankOrder = false;
  /// Whether an f32 matmul may round its operands to TF32.
  bool allowTf32 = false;
};

/// A world whose ranks are all threads of this process. Fails in a build without CUDA.
Result<std::unique_ptr<World>> createCudaWorld(const MeshShape &mesh,
                                               const CudaOptions &options = {});

/// A world of the local ranks of `hosts`, through which the ranks find each other, agree on each
/// step and learn of failures. Every process of the mesh must call this.
Result<std::unique_ptr<World>> createCudaWorld(std::unique_ptr<Transport> hosts,
                                               const CudaOptions &options = {});

} // namespace vmesh::rt
