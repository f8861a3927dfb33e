//===- World.h - The ranks of a mesh that live in this process ------------===//
//
// A world owns the ranks' threads, their temporary memory and their transport. It runs any number
// of programs, one at a time, and a repeated call allocates nothing.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Runtime/Program.h"

#include <memory>

namespace vmesh::rt {

class ShardedArray;
class Transport;

/// Bytes on a rank's device.
using Memory = std::shared_ptr<std::byte>;

/// How the caller of a run asks it to stop. Any of the run's threads may call `test`.
struct Interrupt {
  int32_t (*test)(void *context) = nullptr;
  void *context = nullptr;

  bool isAsked() const { return test && test(context) != 0; }
};

/// A moment in the run of a program that was compiled for profiling.
struct Mark {
  int64_t step, nanoseconds, bytesMoved;
};

class World {
public:
  virtual ~World() = default;

  virtual DeviceKind getDevice() const = 0;
  virtual const MeshShape &getMesh() const = 0;
  /// All the mesh's ranks, unless other processes hold some.
  virtual std::span<const int64_t> getLocalRanks() const = 0;
  /// If other processes hold some ranks, how this one reaches them between runs, in host memory.
  virtual Transport *getPeers() { return nullptr; }

  /// The number of a local rank's GPU.
  virtual int getGpu(int64_t rank) const { return -1; }
  /// What did the routine of this title when it last ran, or nothing if it has not.
  virtual std::string describeRoutine(const std::string &title) const { return ""; }

  /// Fails if the local ranks cannot each hold so many bytes.
  virtual Status checkFits(double bytesPerRank) const = 0;
  /// The contents are unspecified. The memory may outlive the world.
  virtual Result<Memory> allocate(int64_t rank, int64_t bytes) = 0;
  /// Copies from the host to a rank's device.
  virtual Status write(int64_t rank, void *device, const void *host, int64_t bytes) = 0;
  virtual Status read(int64_t rank, void *host, const void *device, int64_t bytes) = 0;
  /// Within a rank's device.
  virtual Status copy(int64_t rank, void *target, const void *source, int64_t bytes) = 0;

  /// Returns when the results are ready. `tensors` holds the arguments and then the results, and a
  /// result with a donor is the same array as its donor. `program` must be for this mesh and
  /// device. The message of a failure in the program starts with its source location.
  virtual Status run(const Program &program, std::span<ShardedArray *const> tensors, uint64_t seed,
                     Interrupt interrupt) = 0;
  /// Those of the latest run, for a position among the local ranks.
  virtual std::span<const Mark> getMarks(int64_t member) const = 0;
};

Result<std::unique_ptr<World>> createCpuWorld(std::unique_ptr<Transport> transport);
/// A CPU world whose ranks are all threads of this process.
Result<std::unique_ptr<World>> createThreadWorld(const MeshShape &mesh);

} // namespace vmesh::rt
