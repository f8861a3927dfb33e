//===- FrameStream.cpp - Headers and payloads, to and from one peer -------===//

#include "FrameStream.h"

#include <thread>
#include <utility>

namespace vmesh::rt {

using namespace std::chrono_literals;
using Clock = FrameStream::Clock;

/// How long a wait polls before it begins to sleep. A header may be long in coming. A payload is
/// already on its way, and MPI moves it only while both ends poll.
constexpr Clock::duration kHeaderEagerness = 200us, kPayloadEagerness = 20ms;
constexpr Clock::time_point kNever = Clock::time_point::max();

/// MPI's own waits spin for as long as they last. This one sleeps, for a small part of the time
/// that it has waited already.
static bool pollUntil(Wire::Transfer &transfer, Clock::duration eagerness,
                      Clock::time_point deadline) {
  constexpr Clock::duration kLongestSleep = 2ms;
  for (Clock::time_point start = Clock::now(); !transfer.isDone();) {
    Clock::time_point now = Clock::now();
    if (now >= deadline)
      return false;
    if (now - start < eagerness)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(std::min((now - start) / 16, kLongestSleep));
  }
  return true;
}

std::optional<Status> FrameStream::await(Pending &pending, Clock::duration eagerness,
                                         Clock::time_point deadline) {
  Wire::Transfer &transfer = *pending.transfer;
  if (wire.canPoll())
    return pollUntil(transfer, eagerness, deadline) ? std::optional(transfer.wait()) : std::nullopt;
  if (deadline == kNever)
    return pending.outcome.valid() ? pending.outcome.get() : transfer.wait();
  bool isGlance = deadline == Clock::time_point::min();
  // With both policies, it is deferred if no thread can be started.
  if (!pending.outcome.valid())
    pending.outcome =
        std::async(std::launch::async | std::launch::deferred,
                   isGlance ? &Wire::Transfer::watch : &Wire::Transfer::wait, &transfer);
  std::future_status state = pending.outcome.wait_until(isGlance ? Clock::now() : deadline);
  if (state == std::future_status::timeout || (isGlance && state == std::future_status::deferred))
    return std::nullopt;
  return pending.outcome.get();
}

bool FrameStream::finish(Queue &queue, Clock::duration eagerness, Clock::time_point deadline) {
  while (!queue.empty()) {
    std::optional<Status> status = await(queue.front(), eagerness, deadline);
    if (!status)
      return false;
    queue.pop_front();
    if (!*status)
      lose(status->getError());
  }
  return true;
}

void FrameStream::lose(const Error &why) {
  loss = why;
  sends.clear();
  receives.clear();
}

void FrameStream::enqueue(Queue &queue, Result<std::unique_ptr<Wire::Transfer>> transfer,
                          std::shared_ptr<const void> owner) {
  if (transfer)
    queue.push_back({std::move(owner), std::move(*transfer)});
  else
    lose(transfer.getError());
}

void FrameStream::startSend(const void *data, int64_t bytes,
                            const std::shared_ptr<const void> &owner) {
  const auto *start = static_cast<const std::byte *>(data);
  for (int64_t done = 0, piece = 0; done < bytes && !loss; done += piece) {
    piece = std::min(wire.getMaxBytes(), bytes - done);
    enqueue(sends, wire.send(peer, start + done, piece), owner);
  }
}

void FrameStream::startReceive(void *data, int64_t bytes) {
  auto *start = static_cast<std::byte *>(data);
  for (int64_t done = 0, piece = 0; done < bytes && !loss; done += piece) {
    piece = std::min(wire.getMaxBytes(), bytes - done);
    enqueue(receives, wire.receive(peer, start + done, piece), nullptr);
  }
}

void FrameStream::send(const Frame &frame, const void *payload,
                       const std::shared_ptr<const void> &owner) {
  // Frees the copies of messages that have gone.
  if (wire.canPoll())
    finish(sends, {}, Clock::time_point::min());
  auto copy = std::make_shared<const Frame>(frame);
  startSend(copy.get(), sizeof frame, copy);
  startSend(payload, frame.bytes, owner);
}

void FrameStream::flush() { finish(sends, kPayloadEagerness, kNever); }

const Frame *FrameStream::peek(Clock::time_point deadline) {
  if (!std::exchange(isHeaderAskedFor, true))
    startReceive(&header, sizeof header);
  return finish(receives, kHeaderEagerness, deadline) && !loss ? &header : nullptr;
}

void FrameStream::take(void *payload) {
  isHeaderAskedFor = false;
  startReceive(payload, header.bytes);
}

void FrameStream::finishTaking() { finish(receives, kPayloadEagerness, kNever); }

void FrameStream::discard() {
  isHeaderAskedFor = false;
  int64_t piece = std::min(wire.getMaxBytes(), header.bytes);
  Result<Buffer> bin = Buffer::allocate(piece);
  if (!bin)
    return lose(bin.getError());
  for (int64_t left = header.bytes; left > 0; left -= piece) {
    startReceive(bin->data(), std::min(piece, left));
    finishTaking();
  }
}

} // namespace vmesh::rt
