//===- Transport.h - How the ranks of a process reach the whole mesh ------===//

#pragma once

#include "vmesh/Runtime/Communicator.h"

#include <functional>

namespace vmesh::rt {

class Transport {
public:
  virtual ~Transport() = default;

  virtual const MeshShape &getMesh() const = 0;
  /// The ranks that live in this process, in order.
  virtual std::vector<int64_t> getLocalRanks() const = 0;
  /// How many ranks share this machine, those of other processes included.
  virtual int64_t countRanksOnMachine() const = 0;
  /// Fewer, if processes are bound to different cores.
  virtual int64_t countRanksOnCores() const { return countRanksOnMachine(); }
  virtual Communicator &getCommunicator(int64_t rank) = 0;

  /// Forgets the last run, failed or not. No local rank may be running.
  virtual void beginRun() = 0;
  /// Each rank says when its program ends, so that nobody waits for it in vain.
  virtual void finishRank(int64_t rank) = 0;
  /// Once every local rank has finished: the failure of the lowest rank that had one, or a message
  /// that was never received.
  virtual Status endRun() = 0;
};

/// Runs `body` as a program would run, on a transport with one local rank. If it fails on one
/// process, it fails on all.
Status runTogether(Transport &transport, const std::function<Status(Communicator &)> &body);
/// The failure of the lowest rank that has one. With no `peers`, that is `own`.
Status agree(Transport *peers, const Status &own);

} // namespace vmesh::rt
