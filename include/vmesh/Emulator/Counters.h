//===- Counters.h - What the emulated devices have done -------------------===//

#pragma once

#include <cstdint>
#include <string>

namespace vmesh::emu {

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

} // namespace vmesh::emu
