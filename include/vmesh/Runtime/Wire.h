//===- Wire.h - Moving bytes between processes, one for each rank ---------===//
//
// A wire is all that a library such as MPI has to supply. createWireTransport builds the
// collectives, the messages and the handling of failure on it, with the values of the threads'.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Runtime/Transport.h"

#include <memory>

namespace vmesh::rt {

/// Between two processes, the n-th send meets the n-th receive, and both have the same size. That
/// is never 0, and no process names itself. One thread uses a wire at a time, but not always the
/// same. Unless it `canPoll`, other threads may meanwhile be in `wait` or `watch` of a receive.
class Wire {
public:
  /// A send or a receive that has begun. Its memory stays valid until it is destroyed.
  class Transfer {
  public:
    virtual ~Transfer() = default;
    /// Called only if the wire `canPoll`. True also if `wait` would fail at once.
    virtual bool isDone() { return false; }
    /// Called once, unless the peer is lost first. A failure says that it is.
    virtual Status wait() = 0;
    /// In place of `wait` while the peer owes nothing yet, so no timeout applies.
    virtual Status watch() { return wait(); }
  };

  virtual ~Wire() = default;

  virtual int64_t getRank() const = 0;
  virtual int64_t getSize() const = 0;
  /// These two are as for a Transport.
  virtual int64_t countRanksOnMachine() const = 0;
  virtual int64_t countRanksOnCores() const { return countRanksOnMachine(); }
  /// Anything longer is sent in pieces.
  virtual int64_t getMaxBytes() const = 0;
  /// If not, a wait that may have to give up takes a thread.
  virtual bool canPoll() const = 0;

  /// Neither waits for the peer.
  virtual Result<std::unique_ptr<Transfer>> send(int64_t peer, const void *data, int64_t bytes) = 0;
  virtual Result<std::unique_ptr<Transfer>> receive(int64_t peer, void *data, int64_t bytes) = 0;
};

/// Fails unless the wire has one process for each rank of `mesh`. Nothing is left on the wire
/// between runs, so transports may share one if every process takes them in the same order.
Result<std::unique_ptr<Transport>> createWireTransport(const MeshShape &mesh,
                                                       std::shared_ptr<Wire> wire);

} // namespace vmesh::rt
