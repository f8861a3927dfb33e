//===- Rank.h - The state of one rank, which compiled code is handed ------===//

#pragma once

#include "vmesh/Base/Buffer.h"
#include "vmesh/Runtime/Communicator.h"
#include "vmesh/Runtime/Threads/ThreadTeam.h"
#include "vmesh/Runtime/World.h"

namespace vmesh::rt {

/// What the ranks of every device have.
class Rank {
public:
  explicit Rank(Communicator &communicator) : communicator(communicator) {}
  Rank(Rank &&) = default;
  virtual ~Rank() = default;

  /// Returns once the work that has been begun is done.
  virtual void awaitDevice() {}

  /// False once any rank has failed. An interrupt fails this one.
  bool isRunning() {
    if (interrupt.isAsked())
      failAsInterrupted();
    return !communicator.hasFailed();
  }

  void failAsInterrupted() {
    if (!communicator.hasFailed())
      communicator.fail("error: the call was interrupted");
  }

  Communicator &communicator;
  Interrupt interrupt;
  uint64_t seed = 0;
  /// Whether host code has asked for the seed, and so may do other work for another.
  bool hasGivenSeed = false;
  std::vector<void *> buffers;
  /// Of the latest run.
  std::vector<Mark> marks;
};

class CpuRank : public Rank {
public:
  using Rank::Rank;

  /// The threads that share this rank's kernels.
  std::unique_ptr<ThreadTeam> workers;
  /// kScratchBytes for each worker.
  Buffer scratch;
  Buffer arena;
};

} // namespace vmesh::rt
