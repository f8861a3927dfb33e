//===- FrameStream.h - Headers and payloads, to and from one peer ---------===//

#pragma once

#include "vmesh/Base/Limits.h"
#include "vmesh/Runtime/Wire.h"

#include <array>
#include <chrono>
#include <deque>
#include <future>
#include <optional>

namespace vmesh::rt {

/// The header of all that crosses a wire. A payload of `bytes` follows it.
struct Frame {
  enum class Kind : int32_t { Block, Message, Probe, End };

  Kind kind = Kind::End;
  AxisSet axes = 0;
  int64_t bytes = 0;
  /// WireProtocol.cpp says what each kind of frame holds in these.
  int64_t label = 0, detail = 0;
  int32_t element = 0, ndim = 0;
  std::array<int64_t, kMaxNdim> shape{};
  /// The sender's site, with a final 0.
  std::array<char, 208> site{};
};

/// Once a transfer fails the peer is lost for good: nothing is sent, and nothing comes.
class FrameStream {
public:
  using Clock = std::chrono::steady_clock;

  FrameStream(Wire &wire, int64_t peer) : wire(wire), peer(peer) {}

  /// Does not wait. The payload must last until `flush`, and `owner` is kept no longer than that.
  void send(const Frame &frame, const void *payload, const std::shared_ptr<const void> &owner = {});
  /// Waits for the sends. The peer must be sure to take them.
  void flush();

  /// The next header, which stays the next until `take`. Null if the peer is lost, or if nothing
  /// has come by `deadline`.
  const Frame *peek(Clock::time_point deadline = Clock::time_point::max());
  /// Begins to receive the next frame's payload, which is there after `finishTaking`.
  void take(void *payload);
  void finishTaking();
  /// Receives the payload, a piece at a time, and drops it.
  void discard();

  /// Why the peer is lost, if it is.
  const std::optional<Error> &getLoss() const { return loss; }

private:
  struct Pending {
    std::shared_ptr<const void> owner;
    std::unique_ptr<Wire::Transfer> transfer;
    /// Set once another thread waits for it. It is last, so that the thread ends first.
    std::future<Status> outcome;
  };
  using Queue = std::deque<Pending>;

  void startSend(const void *data, int64_t bytes, const std::shared_ptr<const void> &owner);
  void startReceive(void *data, int64_t bytes);
  void enqueue(Queue &queue, Result<std::unique_ptr<Wire::Transfer>> transfer,
               std::shared_ptr<const void> owner);
  std::optional<Status> await(Pending &pending, Clock::duration eagerness,
                              Clock::time_point deadline);
  /// Returns false if it gave up at `deadline`.
  bool finish(Queue &queue, Clock::duration eagerness, Clock::time_point deadline);
  void lose(const Error &why);

  Wire &wire;
  int64_t peer;
  Frame header;
  bool isHeaderAskedFor = false;
  Queue sends, receives;
  std::optional<Error> loss;
};

} // namespace vmesh::rt
