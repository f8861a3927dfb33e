//===- Emulator.h - CUDA devices, emulated on the CPU ---------------------===//
//
// Stand-ins for the driver, cuBLASLt and NCCL. Like the real ones, they are one set for the whole
// process, and any thread may call them. See docs/emulator.md.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Runtime/CudaPlatform.h"

#include <chrono>
#include <optional>

namespace vmesh::emu {

/// Give this to `rt::createCudaWorld`. In a build without CUDA it resolves nothing.
rt::CudaPlatform getPlatform();

struct Options {
  int numDevices = 256;
  uint64_t bytesPerDevice = uint64_t(16) << 30;
  /// How long a collective waits for a rank, while nothing at all happens, before it fails.
  std::chrono::milliseconds patience = std::chrono::seconds(60);
  /// This device breaks, once, at the next kernel, matmul or collective that it runs.
  std::optional<int> failingDevice;
};

/// Until this is called, the options come from the VMESH_EMULATED_* environment variables.
void configure(const Options &options);

/// Bytes of global memory. The last two count each 32-byte sector once, and whole.
struct Traffic {
  /// The sum of the sizes of the accesses.
  uint64_t requested = 0;
  /// What would reach memory if no cache outlived a block.
  uint64_t byBlock = 0;
  /// What would reach memory if no cache outlived a launch.
  uint64_t byLaunch = 0;
};

/// Sums over all the devices.
struct Counters {
  /// Kernels that the host launched one by one, and not as part of a graph.
  uint64_t launches = 0;
  uint64_t graphLaunches = 0;
  /// The times that the host saw unfinished work to its end.
  uint64_t synchronizations = 0;
  uint64_t allocations = 0, allocatedBytes = 0;

  /// The rest count work when it runs, whether or not it came from a graph.
  uint64_t kernels = 0;
  Traffic kernelReads, kernelWrites;
  uint64_t bytesToDevice = 0, bytesToHost = 0, bytesOnDevices = 0;
  /// The bytes are those of the operands and the result.
  uint64_t matmuls = 0, matmulBytes = 0;
  /// One for each rank's call, sends and receives included. The bytes are those received.
  uint64_t collectives = 0, collectiveBytes = 0;

  /// One `name: number` on each line.
  std::string str() const;
};

Counters getCounters();
void resetCounters();

} // namespace vmesh::emu
