//===- Rounds.cpp - How the hosts agree on what the devices do next -------===//

#include "Rounds.h"

#include "../Threads/Rendezvous.h"
#include "Hosts.h"

#include <algorithm>

namespace vmesh::rt::cuda {

static Step::Text keepEnd(std::string_view text) {
  Step::Text kept{};
  std::ranges::copy(text.substr(text.size() - std::min(text.size(), kept.size() - 1)), kept.data());
  return kept;
}

/// The same in every process, which std::hash need not be.
static uint64_t hash(std::initializer_list<int64_t> fields, std::span<const int64_t> shape) {
  uint64_t state = 0;
  for (std::span<const int64_t> words : {std::span<const int64_t>(fields), shape})
    for (int64_t word : words) {
      state = (state + word + 1) * 0x9E3779B97F4A7C15;
      state ^= state >> 32;
    }
  return state;
}

Step Step::of(const Collective &c) {
  return {.kind = Kind::Collective,
          .axes = c.axes,
          .fingerprint = hash({static_cast<int64_t>(c.kind), static_cast<int64_t>(c.element),
                               static_cast<int64_t>(c.combiner), c.splitDim, c.concatDim, c.peer},
                              c.inputShape),
          .site = keepEnd(c.site)};
}

Step Step::of(Kind kind, const Message &message, int64_t peer) {
  return {.kind = kind,
          .axes = message.axes,
          .peer = peer,
          .tag = message.tag,
          .bytes = message.type.getByteSize(),
          .fingerprint = hash({static_cast<int64_t>(message.type.element)}, message.type.shape),
          .site = keepEnd(message.site),
          .type = keepEnd(message.type.str())};
}

Result<Round> Round::hold(Communicator &host, const Step &mine) {
  Result<std::vector<Step>> steps = gatherFromHosts(host, mine);
  if (!steps)
    return steps.getError();
  Round round;
  round.mesh = &host.getMesh();
  round.steps = std::move(*steps);
  return round;
}

static bool isFinished(const Step &step) { return step.kind == Step::Kind::Finished; }

bool Round::isEveryoneFinished() const { return std::ranges::all_of(steps, isFinished); }

bool Round::hasSends() const {
  return std::ranges::find(steps, Step::Kind::Send, &Step::kind) != steps.end();
}

bool Round::isCollectiveReady(int64_t rank) const {
  return std::ranges::all_of(mesh->getGroup(rank, steps[rank].axes), [&](int64_t member) {
    return steps[member].kind == Step::Kind::Collective && steps[member].axes == steps[rank].axes;
  });
}

Status Round::checkProgress() const {
  if (isEveryoneFinished() || hasSends())
    return {};
  for (int64_t rank = 0; rank < std::ssize(steps); ++rank)
    if (isCollectiveReady(rank))
      return {};
  std::vector<const char *> sites;
  sites.reserve(steps.size());
  for (const Step &step : steps)
    sites.push_back(isFinished(step) ? nullptr : step.site.data());
  return Error{describeDeadlock(sites)};
}

Status Round::checkAgreement(int64_t rank) const {
  // Every member names the same pair, so it does not matter which of them is heard.
  std::vector<int64_t> members = mesh->getGroup(rank, steps[rank].axes);
  const Step &first = steps[members.front()];
  for (int64_t member : members)
    if (steps[member].fingerprint != first.fingerprint)
      return Error{first.getSite() +
                   describeMismatch(members.front(), member, steps[member].site.data())};
  return {};
}

} // namespace vmesh::rt::cuda
