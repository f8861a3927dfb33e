//===- WireProtocol.cpp - What one process says to the others in a run ----===//
//
// Each pair of ranks has one ordered stream of frames, and a rank waits for one peer at a time.
//
//   Block    one step of a collective.  label: a hash of the collective
//   Message  a comm.send.               label: the tag
//   Probe    "I am still waiting".      label: the rank that began it; detail: its count of waits
//   End      the last frame of a run.   label: the balance of messages; detail: whether it failed
//
// A rank that fails, or finishes, sends End to all the others, so nobody waits for it in vain. It
// then reads each stream up to its End, which leaves the wire empty for the next run.
//
// Ranks that wait in a circle are found by chasing its edges. A rank that has waited for a while
// sends a probe, and whoever is waiting for it passes the probe on. A probe comes behind all that
// its sender has sent, so one that returns during the same wait proves that none of them can go on.
//
//===----------------------------------------------------------------------===//

#include "WireProtocol.h"

#include "../Threads/Rendezvous.h"

#include <utility>

namespace vmesh::rt {

using namespace std::chrono_literals;
using Clock = FrameStream::Clock;

constexpr Clock::duration kTimeBeforeProbe = 1s, kTimeBetweenListens = 50ms;
constexpr const char *kDeadlock = "deadlock: no rank can go on";

static Frame makeFrame(Frame::Kind kind, AxisSet axes, int64_t label, std::string_view site) {
  Frame frame{.kind = kind, .axes = axes, .label = label};
  // The end of a long path says the most.
  site.remove_prefix(site.size() - std::min(site.size(), frame.site.size() - 1));
  std::ranges::copy(site, frame.site.begin());
  return frame;
}

/// FNV-1a, a number at a time.
static int64_t hashCollective(const Collective &call) {
  uint64_t hash = 0xcbf29ce484222325;
  auto add = [&](auto number) { hash = (hash ^ static_cast<uint64_t>(number)) * 0x100000001b3; };
  add(call.kind);
  add(call.element);
  add(call.combiner);
  for (int64_t number : {call.splitDim, call.concatDim, call.peer})
    add(number);
  for (int64_t size : call.inputShape)
    add(size);
  return static_cast<int64_t>(hash);
}

static ArrayType getMessageType(const Frame &frame) {
  return {static_cast<ElementType>(frame.element),
          {frame.shape.begin(), frame.shape.begin() + frame.ndim}};
}

static std::string takeText(FrameStream &stream, const Frame &frame) {
  std::string text(frame.bytes, '\0');
  stream.take(text.data());
  stream.finishTaking();
  return text;
}

static std::string describeWait(int64_t waiter, const char *site) {
  return "\n  rank " + std::to_string(waiter) + " waits at " + describeSite(site);
}

WireProtocol::WireProtocol(Wire &wire) : self(wire.getRank()) {
  for (int64_t rank = 0; rank < wire.getSize(); ++rank)
    peers.emplace_back(wire, rank);
}

void WireProtocol::begin() {
  for (Peer &peer : peers) {
    peer.probes.clear();
    peer.hasEnded = false;
    peer.failure.clear();
  }
  mailbox.clear();
  failed = false;
  balance = totalBalance = 0;
  nextListen = Clock::now() + kTimeBetweenListens;
}

/// Reads `rank`'s stream up to a block or a message. Null at a probe, at its end, or at `deadline`.
const Frame *WireProtocol::findData(int64_t rank, Clock::time_point deadline) {
  Peer &peer = peers[rank];
  if (peer.hasEnded)
    return nullptr;
  const Frame *frame = peer.stream.peek(deadline);
  if (const std::optional<Error> &loss = peer.stream.getLoss()) {
    peer.hasEnded = failed = true;
    peer.failure = "error: rank " + std::to_string(self) + " has lost rank " +
                   std::to_string(rank) + ": " + loss->message;
    announceEnd();
    return nullptr;
  }
  if (!frame)
    return nullptr;
  if (frame->kind == Frame::Kind::Probe) {
    peer.probes.push_back({*frame, takeText(peer.stream, *frame)});
    return nullptr;
  }
  peer.probes.clear();
  if (frame->kind != Frame::Kind::End)
    return frame;
  peer.hasEnded = true;
  totalBalance += frame->label;
  failed |= frame->detail != 0;
  peer.failure = takeText(peer.stream, *frame);
  if (failed)
    announceEnd();
  return nullptr;
}

/// Only the probe of a circle's lowest rank goes all the way round.
void WireProtocol::answerProbes(int64_t peer, const char *site) {
  for (const auto &[frame, chain] : std::exchange(peers[peer].probes, {})) {
    if (frame.label == self && frame.detail == waits)
      return fail(std::string(site) + kDeadlock + chain);
    if (frame.label < self && std::ranges::count(chain, '\n') < std::ssize(peers))
      sendToAll(frame, chain + describeWait(self, site));
  }
}

/// The next block or message from `peer`, or null once the run has failed.
const Frame *WireProtocol::await(int64_t peer, const char *site) {
  ++waits;
  Clock::time_point probeTime = Clock::now() + kTimeBeforeProbe;
  for (answerProbes(peer, site); !failed; answerProbes(peer, site)) {
    if (peers[peer].hasEnded) {
      fail(site + (kDeadlock + describeWait(self, site)) + "\n  rank " + std::to_string(peer) +
           " has finished");
    } else if (const Frame *frame = findData(peer, probeTime)) {
      return frame;
    } else if (!failed && Clock::now() >= probeTime) {
      sendToAll({.kind = Frame::Kind::Probe, .label = self, .detail = waits},
                describeWait(self, site));
      probeTime = Clock::time_point::max();
    }
  }
  return nullptr;
}

/// If the peer is lost on the way, the run fails before anything reads half a payload.
void WireProtocol::finishTaking(int64_t rank) {
  peers[rank].stream.finishTaking();
  if (peers[rank].stream.getLoss())
    findData(rank, Clock::time_point::min());
}

void WireProtocol::keepMessage(int64_t source, const Frame &frame) {
  FrameStream &stream = peers[source].stream;
  const char *site = sites.emplace(frame.site.data()).first->c_str();
  Result<Array> contents = Array::allocate(getMessageType(frame));
  if (!contents) {
    stream.discard();
    return fail(site + contents.getError().message);
  }
  stream.take(contents->data());
  finishTaking(source);
  mailbox.post(source, {.axes = frame.axes, .tag = frame.label, .site = site},
               std::move(*contents));
}

bool WireProtocol::awaitBlock(const Collective &call, const Frame &own, const Swap &swap) {
  const Frame *frame = await(swap.peer, call.site);
  for (; frame && frame->kind == Frame::Kind::Message; frame = await(swap.peer, call.site))
    keepMessage(swap.peer, *frame);
  if (!frame)
    return false;
  if (frame->axes != own.axes || frame->label != own.label ||
      frame->bytes != std::ssize(swap.incoming)) {
    fail(call.site + describeMismatch(self, swap.peer, frame->site.data()));
    return false;
  }
  peers[swap.peer].stream.take(swap.incoming.data());
  return true;
}

bool WireProtocol::exchange(const Collective &call, std::span<const Swap> swaps) {
  if (failed)
    return false;
  Frame own = makeFrame(Frame::Kind::Block, call.axes, hashCollective(call), call.site);
  for (const Swap &swap : swaps) {
    own.bytes = std::ssize(swap.outgoing);
    peers[swap.peer].stream.send(own, swap.outgoing.data());
  }
  if (!std::ranges::all_of(swaps, [&](const Swap &swap) { return awaitBlock(call, own, swap); })) {
    drain();
    return false;
  }
  // Each peer has now shown that it is in this collective, so it will take what was sent.
  for (const Swap &swap : swaps) {
    peers[swap.peer].stream.finishTaking();
    peers[swap.peer].stream.flush();
    if (peers[swap.peer].stream.getLoss())
      findData(swap.peer, Clock::time_point::min());
  }
  return !failed;
}

void WireProtocol::send(int64_t target, const Message &message, const void *data) {
  if (failed)
    return;
  Result<Array> copy = Array::allocate(message.type);
  if (!copy)
    return fail(message.site + copy.getError().message);
  std::copy_n(static_cast<const std::byte *>(data), message.type.getByteSize(), copy->data());
  ++balance;
  if (target == self)
    return mailbox.post(self, message, std::move(*copy));

  Frame frame = makeFrame(Frame::Kind::Message, message.axes, message.tag, message.site);
  frame.bytes = message.type.getByteSize();
  frame.element = static_cast<int32_t>(message.type.element);
  frame.ndim = static_cast<int32_t>(message.type.shape.size());
  std::ranges::copy(message.type.shape, frame.shape.begin());
  auto owner = std::make_shared<Array>(std::move(*copy));
  peers[target].stream.send(frame, owner->data(), owner);
}

void WireProtocol::receive(int64_t source, const Message &message, void *data) {
  --balance;
  while (!failed && !mailbox.has(source, message)) {
    std::string deadlock = kDeadlock + describeWait(self, message.site);
    if (source == self)
      return fail(message.site + deadlock + ", for itself");
    const Frame *frame = await(source, message.site);
    if (!frame)
      return;
    if (frame->kind == Frame::Kind::Block)
      return fail(message.site + deadlock + describeWait(source, frame->site.data()));
    if (frame->axes != message.axes || frame->label != message.tag ||
        getMessageType(*frame) != message.type) {
      keepMessage(source, *frame);
      continue;
    }
    peers[source].stream.take(data);
    return finishTaking(source);
  }
  if (failed)
    return;
  if (Status taken = mailbox.take(source, message, data); !taken)
    fail(message.site + taken.getError().message);
}

void WireProtocol::listen() {
  if (failed || peers[self].hasEnded || Clock::now() < nextListen)
    return;
  for (int64_t peer = 0; peer < std::ssize(peers); ++peer)
    if (peer != self)
      findData(peer, Clock::time_point::min());
  nextListen = Clock::now() + kTimeBetweenListens;
}

void WireProtocol::sendToAll(Frame frame, std::string text) {
  auto owner = std::make_shared<const std::string>(std::move(text));
  frame.bytes = std::ssize(*owner);
  for (int64_t peer = 0; peer < std::ssize(peers); ++peer)
    if (peer != self)
      peers[peer].stream.send(frame, owner->data(), owner);
}

void WireProtocol::fail(std::string message) {
  if (!std::exchange(failed, true))
    peers[self].failure = std::move(message);
  announceEnd();
}

void WireProtocol::announceEnd() {
  if (std::exchange(peers[self].hasEnded, true))
    return;
  totalBalance += balance;
  sendToAll({.kind = Frame::Kind::End, .label = balance, .detail = failed}, peers[self].failure);
}

void WireProtocol::drain() {
  announceEnd();
  for (int64_t rank = 0; rank < std::ssize(peers); ++rank) {
    Peer &peer = peers[rank];
    peer.stream.finishTaking();
    while (!peer.hasEnded) {
      const Frame *frame = findData(rank, Clock::time_point::max());
      if (!frame)
        continue;
      // Nobody will receive it, so only where it came from matters.
      if (frame->kind == Frame::Kind::Message) {
        const char *site = sites.emplace(frame->site.data()).first->c_str();
        mailbox.post(rank, {.axes = frame->axes, .tag = frame->label, .site = site}, Array());
      }
      peer.stream.discard();
    }
  }
  for (Peer &peer : peers)
    peer.stream.flush();
}

Status WireProtocol::getOutcome() const {
  for (const Peer &peer : peers)
    if (!peer.failure.empty())
      return Error{peer.failure};
  return failed ? Error{"error: another rank has failed"} : Status();
}

Status WireProtocol::end() {
  drain();
  if (failed || totalBalance == 0)
    return getOutcome();
  // A message was never received. Only its target knows which, so it takes a second round.
  Status empty = mailbox.checkEmpty(self);
  begin();
  if (!empty)
    fail(empty.getError().message);
  drain();
  return getOutcome();
}

} // namespace vmesh::rt
