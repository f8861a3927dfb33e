//===- Link.h - How bytes get from one rank's device to another's ---------===//

#pragma once

#include "Streams.h"
#include "vmesh/Runtime/Communicator.h"
#include "vmesh/Runtime/CudaWorld.h"

namespace vmesh::rt::cuda {

/// `peer` is another member of the group, and `bytes` is not 0.
struct Outgoing {
  int64_t peer;
  const std::byte *data;
  int64_t bytes;
};

struct Incoming {
  int64_t peer;
  std::byte *data;
  int64_t bytes;
};

/// One rank's end. Work goes on its transfer stream. Every member of a group makes the same calls
/// in the same order, which Rounds.h sees to.
class Link {
public:
  virtual ~Link() = default;

  /// At most one transfer goes to each peer, and one comes from each. Either list may be empty.
  virtual Status exchange(AxisSet axes, std::span<const Outgoing> sends,
                          std::span<const Incoming> receives) = 0;

  /// Whether `runNatively` gives what Communicator promises.
  virtual bool hasNative(const Collective &collective) const { return false; }
  /// The ranks' blocks, of `count` elements each, lie one after another.
  virtual Status runNatively(const Collective &collective, int64_t count, const void *input,
                             void *output) {
    return Error{"the link has no such collective"};
  }

  /// Whether its work can be part of a CUDA graph.
  virtual bool isRecordable() const { return false; }
  /// Blocks until the kernel stream is idle, or until that may never be.
  virtual Status awaitKernels();
  /// Ends the transfers that are under way, and forgets the peers. No graph may hold its work.
  virtual void disconnect() {}

protected:
  Link(Streams &streams, Communicator &host) : streams(streams), host(host) {}

  Streams &streams;
  Communicator &host;
};

/// Fails if it is missing or too old.
Result<NcclApi> loadNccl(const CudaPlatform &platform);
std::unique_ptr<Link> createNcclLink(Streams &streams, Communicator &host,
                                     const CudaOptions &options, bool isAloneInProcess);
/// For ranks that are all threads of this process.
std::unique_ptr<Link> createPeerCopyLink(Streams &streams, Communicator &host);
std::unique_ptr<Link> createHostCopyLink(Streams &streams, Communicator &host);

} // namespace vmesh::rt::cuda
