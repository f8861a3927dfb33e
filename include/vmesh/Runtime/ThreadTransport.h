//===- ThreadTransport.h - Ranks as threads of one process ----------------===//
//
// A collective is two meetings of its group. At the first each rank has published its buffers.
// Each then reads its peers' memory directly, and the second tells them that it has finished.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Base/Result.h"
#include "vmesh/Runtime/Communicator.h"

#include <memory>

namespace vmesh::rt {

class ThreadTransport {
public:
  ThreadTransport(const MeshShape &mesh, bool spin);
  ~ThreadTransport();

  Communicator &getCommunicator(int64_t rank);

  /// Forgets the last run, failed or not. No rank may be running.
  void beginRun();
  /// Each rank says when its program ends, so that nobody waits for it in vain.
  void finishRank(int64_t rank);
  /// The failure of the lowest rank that had one, or a message that was never received.
  Status getOutcome() const;

private:
  struct State;
  class Endpoint;
  std::unique_ptr<State> state;
};

} // namespace vmesh::rt
