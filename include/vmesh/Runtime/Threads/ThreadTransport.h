//===- ThreadTransport.h - Ranks as threads of one process ----------------===//
//
// A collective is two meetings of its group. At the first each rank has published its buffers.
// Each then reads its peers' memory directly, and the second tells them that it has finished.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Runtime/Transport.h"

#include <memory>

namespace vmesh::rt {

class ThreadTransport : public Transport {
public:
  ThreadTransport(const MeshShape &mesh, bool spin);
  ~ThreadTransport() override;

  const MeshShape &getMesh() const override;
  std::vector<int64_t> getLocalRanks() const override;
  int64_t countRanksOnMachine() const override { return getMesh().getNumRanks(); }
  Communicator &getCommunicator(int64_t rank) override;

  void beginRun() override;
  void finishRank(int64_t rank) override;
  Status endRun() override;

private:
  struct State;
  class Endpoint;
  std::unique_ptr<State> state;
};

/// Fails if the mesh has too many ranks.
Result<std::unique_ptr<Transport>> createThreadTransport(const MeshShape &mesh);

} // namespace vmesh::rt
