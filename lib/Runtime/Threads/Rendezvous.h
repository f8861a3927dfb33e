//===- Rendezvous.h - Where ranks wait for each other, and stop together --===//

#pragma once

#include "vmesh/Base/Result.h"

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

namespace vmesh::rt {

/// Every wait between ranks goes through here, so a wait that can never end is seen at once: all
/// the ranks that have not finished are asleep, and none has anything to wake for.
class Rendezvous {
public:
  Rendezvous(int64_t numRanks, bool spin) : ranks(numRanks), spin(spin) {}

  void reset();

  /// Returns true when `isReady` holds, and false if the run fails first. Whoever makes it hold
  /// must call `wake(rank)`. `site` is where the rank waits.
  bool await(int64_t rank, const char *site, const std::function<bool()> &isReady);
  void wake(int64_t rank);
  void finish(int64_t rank);

  void fail(int64_t rank, std::string message);
  bool hasFailed() const { return failed; }
  Status getOutcome() const;

private:
  struct Waiter {
    std::condition_variable signal;
    std::atomic<bool> asleep = false;
    const std::function<bool()> *isReady = nullptr;
    const char *site = "";
    std::string failure;
  };
  void failLocked(int64_t rank, std::string message);
  void failIfDeadlocked();

  std::mutex mutex;
  std::vector<Waiter> ranks;
  bool spin;
  /// The ranks that are asleep or finished.
  size_t idle = 0;
  std::atomic<bool> failed = false;
};

/// A whole message. `sites` says where each rank waits, and is null for those that have finished.
std::string describeDeadlock(std::span<const char *const> sites);
/// The location at the front of a site, or "an unknown location".
std::string describeSite(std::string_view site);
/// Says that `rank` and `peer`, which is at `peerSite`, are in different collectives.
std::string describeMismatch(int64_t rank, int64_t peer, std::string_view peerSite);

} // namespace vmesh::rt
