//===- WireProtocol.h - What one process says to the others in a run ------===//

#pragma once

#include "../Threads/Mailbox.h"
#include "FrameStream.h"

#include <set>

namespace vmesh::rt {

/// What this rank sends to `peer` in one step of a collective, and where the answer goes.
struct Swap {
  int64_t peer;
  std::span<const std::byte> outgoing;
  std::span<std::byte> incoming;
};

class WireProtocol {
public:
  explicit WireProtocol(Wire &wire);

  void begin();

  /// Every peer that is named must name this rank too, in the same collective. Returns false if the
  /// run has failed. Either way the wire has finished with the memory.
  bool exchange(const Collective &call, std::span<const Swap> swaps);
  void send(int64_t target, const Message &message, const void *data);
  void receive(int64_t source, const Message &message, void *data);

  void fail(std::string message);
  bool hasFailed() const { return failed; }
  /// Now and then, looks whether another rank has failed. It does not wait.
  void listen();

  void announceEnd();
  /// Waits until every rank has ended. All get the same outcome.
  Status end();

private:
  struct Probe {
    Frame frame;
    std::string waits;
  };
  struct Peer {
    Peer(Wire &wire, int64_t rank) : stream(wire, rank) {}
    FrameStream stream;
    /// Those that have come since its last block or message.
    std::vector<Probe> probes;
    bool hasEnded = false;
    std::string failure;
  };

  const Frame *await(int64_t peer, const char *site);
  const Frame *findData(int64_t rank, FrameStream::Clock::time_point deadline);
  bool awaitBlock(const Collective &call, const Frame &own, const Swap &swap);
  void finishTaking(int64_t rank);
  void keepMessage(int64_t source, const Frame &frame);
  void answerProbes(int64_t peer, const char *site);
  void sendToAll(Frame frame, std::string text);
  void drain();
  Status getOutcome() const;

  int64_t self;
  /// One for each rank. Of this rank's, only `hasEnded` and `failure` are used.
  std::deque<Peer> peers;
  Mailbox mailbox;
  /// The sites of the messages in the mailbox.
  std::set<std::string> sites;
  bool failed = false;
  /// The messages that this rank has sent, less those that it has received; and the sum of that
  /// over the ranks that have ended.
  int64_t balance = 0, totalBalance = 0;
  /// Counts this rank's waits, so that it can tell a probe of the current one.
  int64_t waits = 0;
  FrameStream::Clock::time_point nextListen;
};

} // namespace vmesh::rt
