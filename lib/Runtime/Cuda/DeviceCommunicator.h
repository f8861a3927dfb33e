//===- DeviceCommunicator.h - Communication between device buffers --------===//

#pragma once

#include "Collectives.h"
#include "Rounds.h"

#include <deque>

namespace vmesh::rt::cuda {

/// Each call returns once its work is on the transfer stream. `host` carries the rounds, and the
/// news of a failure.
class DeviceCommunicator final : public Communicator {
public:
  DeviceCommunicator(Communicator &host, Streams &streams, std::unique_ptr<Link> link,
                     bool kernelsAsBitcode)
      : host(host), streams(streams), link(std::move(link)),
        kernels(streams.getDevice(), streams.getTransferStream(), kernelsAsBitcode),
        staging(streams.getDevice()) {}

  const MeshShape &getMesh() const override { return host.getMesh(); }
  int64_t getRank() const override { return host.getRank(); }
  void run(const Collective &collective, const void *input, void *output) override;
  void send(const Message &message, const void *data) override;
  void receive(const Message &message, void *data) override;
  void fail(std::string message) override { host.fail(std::move(message)); }
  bool hasFailed() const override { return host.hasFailed(); }

  /// Fails the run with the error of `status`, unless it has failed already.
  void report(const Status &status, std::string_view site);
  /// The rank's program has ended. Takes part in rounds until every rank's has, and returns whether
  /// what was queued since the last call can be part of a graph.
  bool finish();
  Status awaitKernels() { return link->awaitKernels(); }
  /// Ends all transfers, and forgets them. No graph may be left.
  void reset();

private:
  /// A message that came before its receive.
  struct Letter {
    Step send;
    Memory contents;
  };
  /// The source, the axes and the tag.
  using Key = std::tuple<int64_t, int64_t, int64_t>;
  /// This rank's step, with its buffers.
  struct Request {
    Step step;
    const char *site = "";
    const Collective *collective = nullptr;
    const std::byte *input = nullptr;
    std::byte *output = nullptr;
    bool isDone = false;
  };

  void pursue(Request request);
  Status playRound(Request &request);
  Status deliverMessages(const Round &round, Request &request);
  Result<std::byte *> findRoom(int64_t source, const Step &send, Request &request);
  Status takeLetter(const Key &key, const Step &receive, void *data);
  Status queue(const Collective &collective, const void *input, void *output);

  Communicator &host;
  Streams &streams;
  std::unique_ptr<Link> link;
  BlockKernels kernels;
  Staging staging;
  /// No queue is empty.
  std::map<Key, std::deque<Letter>> letters;
  bool hasUsedLink = false;
};

} // namespace vmesh::rt::cuda
