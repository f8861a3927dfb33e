//===- SwapCollectives.cpp - Collectives as swaps of blocks ---------------===//

#include "SwapCollectives.h"

#include "../Box.h"

#include <cstring>

namespace vmesh::rt {

Result<std::byte *> Staging::reserve(int64_t bytes) {
  if (bytes > capacity) {
    buffer = {};
    capacity = 0;
    Result<Buffer> larger = Buffer::allocate(bytes);
    if (!larger)
      return larger.getError();
    buffer = std::move(*larger);
    capacity = bytes;
  }
  return buffer.data();
}

namespace {

using Bytes = std::span<std::byte>;
using ConstBytes = std::span<const std::byte>;

struct Swapper {
  Status run() {
    if (size == 1 || (call.kind == CollectiveKind::Permute && call.peer % size == 0)) {
      copy(getInput(), getOutput());
      return {};
    }
    switch (call.kind) {
    case CollectiveKind::AllReduce:
      return allReduce();
    case CollectiveKind::Broadcast:
      broadcast();
      return {};
    case CollectiveKind::Permute:
      permute();
      return {};
    default:
      return exchangeBlocks();
    }
  }

  ConstBytes getInput() const { return {input, static_cast<size_t>(count * width)}; }
  Bytes getOutput() const { return {output, static_cast<size_t>(count * width)}; }

  static void copy(ConstBytes from, Bytes to) {
    if (!from.empty() && from.data() != to.data())
      std::memcpy(to.data(), from.data(), from.size());
  }

  /// Whether a second step would cost more time than the bytes that it saves.
  bool isOneStepQuicker() const {
    constexpr int64_t kSmallBytes = 64 << 10;
    return size == 2 || count * width * size <= kSmallBytes;
  }

  /// The elements of `whole` that `member` looks after.
  template <typename Span>
  Span getPart(Span whole, int64_t member) const {
    Chunk<int64_t> part = Chunk<int64_t>{0, count}.getPart(size, member);
    return whole.subspan(part.offset * width, part.size * width);
  }

  /// The two functions give, for each other member, what to send and where to receive.
  bool swapWithAll(auto outgoing, auto incoming) {
    std::vector<Swap> swaps;
    swaps.reserve(size - 1);
    // Starting from the next member spreads the traffic.
    for (int64_t step = 1; step < size; ++step) {
      int64_t member = (self + step) % size;
      swaps.push_back({members[member], outgoing(member), incoming(member)});
    }
    return exchange(swaps);
  }

  bool exchange(std::span<const Swap> swaps) {
    for (const Swap &swap : swaps)
      sent += std::ssize(swap.outgoing);
    return protocol.exchange(call, swaps);
  }

  /// Sends each member `blockOf(member)`, and combines what comes, with this rank's own, in
  /// `target`.
  void reduceInto(Bytes target, std::byte *room, auto blockOf) {
    auto slotOf = [&](int64_t member) {
      return Bytes(room + member * target.size(), target.size());
    };
    if (!swapWithAll(blockOf, slotOf))
      return;
    std::vector<const std::byte *> sources(size);
    for (int64_t member = 0; member < size; ++member)
      sources[member] = member == self ? blockOf(self).data() : slotOf(member).data();
    combine(call.element, call.combiner, sources, 0, target.data(), std::ssize(target) / width);
  }

  Status allReduce() {
    bool isWhole = isOneStepQuicker();
    Bytes target = isWhole ? getOutput() : getPart(getOutput(), self);
    Result<std::byte *> room = staging.reserve(std::ssize(target) * size);
    if (!room)
      return room.getError();
    reduceInto(target, *room,
               [&](int64_t member) { return isWhole ? getInput() : getPart(getInput(), member); });
    if (!isWhole)
      swapWithAll([&](int64_t) { return target; },
                  [&](int64_t member) { return getPart(getOutput(), member); });
    return {};
  }

  void broadcast() {
    int64_t root = call.peer;
    bool isWhole = isOneStepQuicker();
    auto shareOf = [&](auto whole, int64_t member) {
      return isWhole ? whole : getPart(whole, member);
    };
    if (self == root)
      copy(getInput(), getOutput());
    swapWithAll(
        [&](int64_t member) { return self == root ? shareOf(getInput(), member) : ConstBytes(); },
        [&](int64_t member) { return member == root ? shareOf(getOutput(), self) : Bytes(); });
    if (!isWhole)
      swapWithAll(
          [&](int64_t member) { return member == root ? Bytes() : getPart(getOutput(), self); },
          [&](int64_t member) { return self == root ? Bytes() : getPart(getOutput(), member); });
  }

  void permute() {
    int64_t source = members[(self + size - call.peer) % size];
    int64_t target = members[(self + call.peer) % size];
    // The source comes first, so that it never waits on this rank's target.
    std::vector<Swap> swaps = {{source, {}, getOutput()}};
    if (target != source)
      swaps.push_back({target});
    swaps.back().outgoing = getInput();
    exchange(swaps);
  }

  /// Whether an array's blocks along `dim` lie one after another.
  bool areBlocksContiguous(const Shape &block, int64_t dim) const {
    return dim < 0 || countElements(std::span(block).first(dim)) == 1;
  }

  /// An all-gather, a reduce-scatter or an all-to-all.
  Status exchangeBlocks() {
    Shape block(call.inputShape.begin(), call.inputShape.end());
    if (call.splitDim >= 0)
      block[call.splitDim] /= size;
    auto bytes = static_cast<size_t>(countElements(block) * width);
    bool reduces = call.kind == CollectiveKind::ReduceScatter;
    bool packs = !areBlocksContiguous(block, call.splitDim);
    bool stages = reduces || !areBlocksContiguous(block, call.concatDim);
    Result<std::byte *> room =
        staging.reserve(static_cast<int64_t>(bytes) * size * (packs + stages));
    if (!room)
      return room.getError();

    BoxPosition alone = BoxPosition::along(block, -1, 0);
    std::byte *packed = *room, *received = stages ? *room + packs * bytes * size : output;
    for (int64_t member = 0; packs && member < size; ++member)
      copyBox(call.element, block, input,
              BoxPosition::along(call.inputShape, call.splitDim, member * block[call.splitDim]),
              packed + member * bytes, alone);
    auto blockOf = [&](int64_t member) {
      return ConstBytes((packs ? packed : input) + (call.splitDim < 0 ? 0 : member * bytes), bytes);
    };
    if (reduces) {
      reduceInto({output, bytes}, received, blockOf);
      return {};
    }

    auto slotOf = [&](int64_t member) { return Bytes(received + member * bytes, bytes); };
    copy(blockOf(self), slotOf(self));
    if (!swapWithAll(blockOf, slotOf) || !stages)
      return {};
    Shape joined = block;
    joined[call.concatDim] *= size;
    for (int64_t member = 0; member < size; ++member)
      copyBox(call.element, block, slotOf(member).data(), alone, output,
              BoxPosition::along(joined, call.concatDim, member * block[call.concatDim]));
    return {};
  }

  WireProtocol &protocol;
  Staging &staging;
  std::span<const int64_t> members;
  int64_t self;
  const Collective &call;
  const std::byte *input;
  std::byte *output;
  int64_t size = std::ssize(members);
  int64_t count = countElements(call.inputShape), width = getByteWidth(call.element);
  int64_t sent = 0;
};

} // namespace

int64_t runBySwaps(WireProtocol &protocol, Staging &staging, std::span<const int64_t> members,
                   int64_t self, const Collective &call, const std::byte *input,
                   std::byte *output) {
  Swapper swapper{protocol, staging, members, self, call, input, output};
  if (Status ran = swapper.run(); !ran)
    protocol.fail(call.site + ran.getError().message);
  return swapper.sent;
}

} // namespace vmesh::rt
