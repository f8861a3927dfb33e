//===- Communicator.h - How the calls of NCCL's ranks meet ----------------===//
//
// The calls of one group on one communicator are one task, as they are one kernel on a device. A
// communicator runs its tasks in order, and a call ends only when its peers are running theirs.
// A task that meets an error stays stuck, like the real kernel, until it is aborted.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Collective.h"
#include "Machine.h"

#include <nccl.h>

#include <deque>

namespace vmesh::emu {

using NcclFault = Failure<ncclResult_t>;

struct Communicator;
class GroupTask;

/// The communicators that were made from one unique id, by rank. Null until a rank joins.
struct Clique {
  bool isComplete() const { return !llvm::is_contained(members, nullptr); }
  void failAll(const NcclFault &error);

  std::vector<std::shared_ptr<Communicator>> members;
};

struct Communicator {
  bool isDead() const { return isAborted || device->fault; }

  Device *device;
  int rank;
  bool isBlocking;
  /// Let go of when the communicator is aborted.
  std::shared_ptr<Clique> clique;
  /// What ncclCommGetAsyncError reports.
  NcclFault error;
  bool isAborted = false;
  /// What a non-blocking call has left to do. It is done when the caller polls.
  std::function<Fault()> inProgress;
  std::deque<std::shared_ptr<GroupTask>> tasks;
};

Work makeGroupWork(Machine &m, std::shared_ptr<Communicator> communicator,
                   std::vector<Collective> calls);

} // namespace vmesh::emu
