//===- ThreadTransport.cpp - Ranks as threads of one process --------------===//

#include "vmesh/Runtime/Threads/ThreadTransport.h"

#include "../Box.h"
#include "Mailbox.h"
#include "Rendezvous.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Runtime/Threads/ThreadTeam.h"

#include <cstring>
#include <map>
#include <numeric>
#include <thread>

namespace vmesh::rt {
namespace {

/// What a rank shows its peers during a collective.
struct Offer {
  const Collective *collective = nullptr;
  const std::byte *input = nullptr;
  std::byte *output = nullptr;
};

struct Group {
  std::vector<int64_t> members;
  std::vector<Offer> offers;
  /// Arrivals at all meetings so far. Meeting k is complete at (k + 1) * members.size().
  std::atomic<uint64_t> arrivals = 0;

  std::vector<const std::byte *> getInputs() const {
    std::vector<const std::byte *> inputs;
    inputs.reserve(offers.size());
    for (const Offer &offer : offers)
      inputs.push_back(offer.input);
    return inputs;
  }
};

} // namespace

static bool agree(const Collective &a, const Collective &b) {
  return a.kind == b.kind && a.element == b.element && a.combiner == b.combiner &&
         a.splitDim == b.splitDim && a.concatDim == b.concatDim && a.peer == b.peer &&
         std::ranges::equal(a.inputShape, b.inputShape);
}

/// Each rank combines one part of the elements, and writes it to every output. As the next
/// two do, it returns the bytes that it has taken from other ranks or given them.
static int64_t allReduce(const Collective &call, const Group &group, int64_t self) {
  constexpr int64_t kTileElements = 16384;
  int64_t width = getByteWidth(call.element);
  std::vector<const std::byte *> inputs = group.getInputs();
  Chunk<int64_t> part =
      Chunk<int64_t>{0, countElements(call.inputShape)}.getPart(std::ssize(inputs), self);
  for (int64_t done = 0; done < part.size; done += kTileElements) {
    int64_t start = part.offset + done, count = std::min(kTileElements, part.size - done);
    std::byte *mine = group.offers[self].output + start * width;
    combine(call.element, call.combiner, inputs, start, mine, count);
    for (const Offer &peer : group.offers)
      if (&peer != &group.offers[self])
        std::memcpy(peer.output + start * width, mine, count * width);
  }
  return 2 * (std::ssize(inputs) - 1) * part.size * width;
}

/// The other collectives take this rank's block of every input, and join or combine the blocks.
static int64_t exchangeBlocks(const Collective &call, const Group &group, int64_t self) {
  int64_t size = std::ssize(group.members);
  Shape block(call.inputShape.begin(), call.inputShape.end());
  int64_t blockStart = 0;
  if (call.splitDim >= 0) {
    block[call.splitDim] /= size;
    blockStart = self * block[call.splitDim];
  }
  BoxPosition from = BoxPosition::along(call.inputShape, call.splitDim, blockStart);
  std::byte *output = group.offers[self].output;
  int64_t moved = (size - 1) * countElements(block) * getByteWidth(call.element);

  if (call.kind == CollectiveKind::ReduceScatter) {
    std::vector<const std::byte *> inputs = group.getInputs();
    forEachRun(block, from, BoxPosition::along(block, -1, 0),
               [&](int64_t source, int64_t target, int64_t count) {
                 combine(call.element, call.combiner, inputs, source,
                         output + target * getByteWidth(call.element), count);
               });
    return moved;
  }
  Shape joined = block;
  joined[call.concatDim] *= size;
  for (int64_t peer = 0; peer < size; ++peer)
    copyBox(call.element, block, group.offers[peer].input, from, output,
            BoxPosition::along(joined, call.concatDim, peer * block[call.concatDim]));
  return moved;
}

static int64_t perform(const Collective &call, const Group &group, int64_t self) {
  int64_t size = std::ssize(group.members);
  if (call.kind == CollectiveKind::AllReduce)
    return allReduce(call, group, self);
  if (call.kind != CollectiveKind::Broadcast && call.kind != CollectiveKind::Permute)
    return exchangeBlocks(call, group, self);
  int64_t source =
      call.kind == CollectiveKind::Broadcast ? call.peer : (self + size - call.peer) % size;
  int64_t bytes = countElements(call.inputShape) * getByteWidth(call.element);
  std::copy_n(group.offers[source].input, bytes, group.offers[self].output);
  return source == self ? 0 : bytes;
}

struct ThreadTransport::State {
  State(MeshShape shape, bool spin)
      : mesh(std::move(shape)), rendezvous(mesh.getNumRanks(), spin) {}

  Group &getGroup(int64_t rank, AxisSet axes) {
    std::lock_guard lock(groupsMutex);
    Group &group = groups[{axes, mesh.getIndexInGroup(rank, ~axes)}];
    if (group.members.empty()) {
      group.members = mesh.getGroup(rank, axes);
      group.offers.resize(group.members.size());
    }
    return group;
  }

  MeshShape mesh;
  Rendezvous rendezvous;
  std::vector<std::unique_ptr<Endpoint>> endpoints;
  std::mutex groupsMutex;
  std::map<std::pair<AxisSet, int64_t>, Group> groups;
};

class ThreadTransport::Endpoint final : public Communicator {
public:
  Endpoint(State &shared, int64_t rank) : shared(shared), rank(rank) {}

  const MeshShape &getMesh() const override { return shared.mesh; }
  int64_t getRank() const override { return rank; }
  void fail(std::string message) override { shared.rendezvous.fail(rank, std::move(message)); }
  bool hasFailed() const override { return shared.rendezvous.hasFailed(); }

  void run(const Collective &call, const void *input, void *output) override {
    if (hasFailed())
      return;
    Group &group = getGroup(call.axes);
    int64_t self = shared.mesh.getIndexInGroup(rank, call.axes);
    group.offers[self] = {&call, static_cast<const std::byte *>(input),
                          static_cast<std::byte *>(output)};
    if (!gather(group, call.site))
      return;
    if (checkAgreement(group, call))
      bytesMoved += perform(call, group, self);
    disperse(group, call.site);
  }

  void send(const Message &message, const void *data) override {
    int64_t target = getGroup(message.axes).members[message.peer];
    if (Status posted = shared.endpoints[target]->mailbox.post(rank, message, data); !posted)
      return fail(message.site + posted.getError().message);
    bytesMoved += target == rank ? 0 : message.type.getByteSize();
    shared.rendezvous.wake(target);
  }

  void receive(const Message &message, void *data) override {
    int64_t source = getGroup(message.axes).members[message.peer];
    if (!shared.rendezvous.await(rank, message.site, [&] { return mailbox.has(source, message); }))
      return;
    if (Status taken = mailbox.take(source, message, data); !taken)
      fail(message.site + taken.getError().message);
  }

  Mailbox mailbox;

private:
  Group &getGroup(AxisSet axes) {
    Group *&group = knownGroups[axes];
    if (!group)
      group = &shared.getGroup(rank, axes);
    return *group;
  }

  /// Counts this rank in, and returns the count of arrivals that completes the meeting.
  uint64_t arrive(Group &group) {
    uint64_t size = group.members.size(), before = group.arrivals++;
    uint64_t complete = (before / size + 1) * size;
    if (before + 1 == complete)
      for (int64_t member : group.members)
        shared.rendezvous.wake(member);
    return complete;
  }

  /// The first meeting. Either every member gets through it, or none does.
  bool gather(Group &group, const char *site) {
    uint64_t complete = arrive(group);
    if (shared.rendezvous.await(rank, site, [&] { return group.arrivals >= complete; }))
      return true;
    // The run has failed. Withdraw, unless the last member has come in the meantime.
    for (uint64_t seen = group.arrivals; seen < complete;)
      if (group.arrivals.compare_exchange_weak(seen, seen - 1))
        return false;
    return true;
  }

  /// The second meeting. Peers are reading this rank's memory, so not even a failure ends it early.
  void disperse(Group &group, const char *site) {
    uint64_t complete = arrive(group);
    while (!shared.rendezvous.await(rank, site, [&] { return group.arrivals >= complete; }))
      std::this_thread::yield();
  }

  bool checkAgreement(const Group &group, const Collective &call) {
    for (size_t peer = 0; peer < group.offers.size(); ++peer) {
      const Collective &other = *group.offers[peer].collective;
      if (agree(call, other))
        continue;
      fail(call.site + describeMismatch(rank, group.members[peer], other.site));
      return false;
    }
    return true;
  }

  State &shared;
  int64_t rank;
  std::map<AxisSet, Group *> knownGroups;
};

ThreadTransport::ThreadTransport(const MeshShape &mesh, bool spin)
    : state(std::make_unique<State>(mesh, spin)) {
  for (int64_t rank = 0; rank < mesh.getNumRanks(); ++rank)
    state->endpoints.push_back(std::make_unique<Endpoint>(*state, rank));
}

ThreadTransport::~ThreadTransport() = default;

const MeshShape &ThreadTransport::getMesh() const { return state->mesh; }

std::vector<int64_t> ThreadTransport::getLocalRanks() const {
  std::vector<int64_t> ranks(state->endpoints.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

Communicator &ThreadTransport::getCommunicator(int64_t rank) { return *state->endpoints[rank]; }

void ThreadTransport::beginRun() {
  state->rendezvous.reset();
  for (const auto &endpoint : state->endpoints)
    endpoint->mailbox.clear();
}

void ThreadTransport::finishRank(int64_t rank) { state->rendezvous.finish(rank); }

Status ThreadTransport::endRun() {
  Status outcome = state->rendezvous.getOutcome();
  for (const auto &endpoint : state->endpoints)
    if (outcome)
      outcome = endpoint->mailbox.checkEmpty(endpoint->getRank());
  return outcome;
}

Result<std::unique_ptr<Transport>> createThreadTransport(const MeshShape &mesh) {
  int64_t numRanks = mesh.getNumRanks();
  if (numRanks > kMaxThreadRanks)
    return Error{"the mesh has " + std::to_string(numRanks) + " ranks, and at most " +
                 std::to_string(kMaxThreadRanks) + " can run as threads"};
  return std::unique_ptr<Transport>(
      std::make_unique<ThreadTransport>(mesh, /*spin=*/numRanks <= countCores()));
}

} // namespace vmesh::rt
