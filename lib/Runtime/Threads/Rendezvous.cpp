//===- Rendezvous.cpp - Where ranks wait for each other -------------------===//

#include "Rendezvous.h"

#include "vmesh/Runtime/Threads/ThreadTeam.h"

#include <algorithm>
#include <set>

namespace vmesh::rt {

std::string describeSite(std::string_view site) {
  size_t end = site.rfind(": error: ");
  return std::string(end == std::string_view::npos ? "an unknown location" : site.substr(0, end));
}

std::string describeMismatch(int64_t rank, int64_t peer, std::string_view peerSite) {
  return "rank " + std::to_string(rank) + " is in this collective, but rank " +
         std::to_string(peer) + " is in another, at " + describeSite(peerSite);
}

void Rendezvous::reset() {
  idle = 0;
  failed = false;
  for (Waiter &waiter : ranks)
    waiter.failure.clear();
}

bool Rendezvous::await(int64_t rank, const char *site, const std::function<bool()> &isReady) {
  auto isOver = [&] { return isReady() || failed; };
  if (isOver() || (spin && spinUntil(isOver)))
    return isReady();

  Waiter &waiter = ranks[rank];
  std::unique_lock lock(mutex);
  waiter.isReady = &isReady;
  waiter.site = site;
  waiter.asleep = true;
  ++idle;
  failIfDeadlocked();
  waiter.signal.wait(lock, isOver);
  --idle;
  waiter.asleep = false;
  return isReady();
}

void Rendezvous::wake(int64_t rank) {
  if (!ranks[rank].asleep)
    return;
  std::lock_guard lock(mutex);
  ranks[rank].signal.notify_one();
}

void Rendezvous::finish(int64_t rank) {
  std::lock_guard lock(mutex);
  ++idle;
  failIfDeadlocked();
}

std::string describeDeadlock(std::span<const char *const> sites) {
  constexpr size_t kMaxListed = 16;
  std::string message = *std::ranges::find_if(sites, std::identity());
  message += "deadlock: no rank can go on";
  // The first rank at each site comes before any second one, so that a stray rank is named.
  std::vector<size_t> listed, repeats;
  std::set<std::string_view> seen;
  for (size_t rank = 0; rank < sites.size(); ++rank)
    (seen.emplace(sites[rank] ? sites[rank] : "\n").second ? listed : repeats).push_back(rank);
  listed.insert(listed.end(), repeats.begin(), repeats.end());
  listed.resize(std::min(listed.size(), kMaxListed));
  std::ranges::sort(listed);
  for (size_t rank : listed)
    message += "\n  rank " + std::to_string(rank) +
               (sites[rank] ? " waits at " + describeSite(sites[rank]) : " has finished");
  if (listed.size() < sites.size())
    message += "\n  and " + std::to_string(sites.size() - listed.size()) + " more";
  return message;
}

void Rendezvous::failIfDeadlocked() {
  if (idle < ranks.size() || failed)
    return;
  auto first = std::ranges::find_if(ranks, [](Waiter &waiter) { return waiter.asleep.load(); });
  if (first == ranks.end() ||
      std::ranges::any_of(ranks, [](Waiter &w) { return w.asleep && (*w.isReady)(); }))
    return;

  std::vector<const char *> sites;
  sites.reserve(ranks.size());
  for (const Waiter &waiter : ranks)
    sites.push_back(waiter.asleep ? waiter.site : nullptr);
  failLocked(first - ranks.begin(), describeDeadlock(sites));
}

void Rendezvous::fail(int64_t rank, std::string message) {
  std::lock_guard lock(mutex);
  failLocked(rank, std::move(message));
}

void Rendezvous::failLocked(int64_t rank, std::string message) {
  if (ranks[rank].failure.empty())
    ranks[rank].failure = std::move(message);
  failed = true;
  for (Waiter &waiter : ranks)
    waiter.signal.notify_one();
}

Status Rendezvous::getOutcome() const {
  for (const Waiter &waiter : ranks)
    if (!waiter.failure.empty())
      return Error{waiter.failure};
  return {};
}

} // namespace vmesh::rt
