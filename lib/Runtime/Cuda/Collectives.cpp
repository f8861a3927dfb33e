//===- Collectives.cpp - Every collective, on any link --------------------===//
//
// 1. Pack: bring the blocks along the split dim one after another, unless they lie so already.
// 2. Move the blocks, by the link's own collective if it has one that is exact enough. Otherwise
//    exchange them, and combine them in rank order. An all-reduce is then a reduce-scatter and an
//    all-gather, which moves as many bytes as a ring does.
// 3. Unpack: interleave the blocks along the concat dim, unless that changes nothing.
//
//===----------------------------------------------------------------------===//

#include "Collectives.h"

namespace vmesh::rt::cuda {
namespace {

using Range = Chunk<int64_t>;
/// For each member of the group, a range of elements.
using RangeOf = std::function<Range(int64_t member)>;

class CollectiveQueuer : TransferTools {
public:
  CollectiveQueuer(const TransferTools &tools, const Collective &call, int64_t size, int64_t self)
      : TransferTools(tools), call(call), size(size), self(self), width(getByteWidth(call.element)),
        inputCount(countElements(call.inputShape)),
        blockCount(call.splitDim < 0 ? inputCount : inputCount / size),
        outputCount(call.concatDim < 0 ? blockCount : blockCount * size) {}

  Status queue(const std::byte *input, std::byte *output) {
    if (inputCount == 0)
      return {};
    VMESH_TRY(streams.beginTransfer());
    VMESH_TRY(size == 1 ? streams.copy(output, input, inputCount * width)
                        : packAndMove(input, output));
    return streams.endTransfer(
        {Access::reading(input, inputCount * width), Access::writing(output, outputCount * width)});
  }

private:
  /// The number of elements of a block's dims before `dim`.
  int64_t countRuns(int64_t dim) const {
    if (dim < 0)
      return 1;
    int64_t runs = countElements(call.inputShape.first(dim));
    return call.splitDim >= 0 && call.splitDim < dim ? runs / size : runs;
  }

  Status packAndMove(const std::byte *input, std::byte *output) {
    using enum CollectiveKind;
    int64_t inputRuns = countRuns(call.splitDim), outputRuns = countRuns(call.concatDim);
    bool isNative = link.hasNative(call);
    bool combinesHere = !isNative && (call.kind == AllReduce || call.kind == ReduceScatter);

    // Whatever may wait for the device comes before the first transfer, which needs the peers.
    Memory packed, unpacked;
    if (inputRuns > 1)
      VMESH_TRY(moveInto(packed, staging.borrow(inputCount * width)));
    if (outputRuns > 1)
      VMESH_TRY(moveInto(unpacked, staging.borrow(outputCount * width)));
    if (combinesHere)
      VMESH_TRY(moveInto(terms, staging.borrow(getPart(0).size * size * width)));
    if (packed || unpacked || terms)
      VMESH_TRY(kernels.load());

    if (packed)
      VMESH_TRY(
          kernels.transpose(input, packed.get(), inputRuns, size, blockCount / inputRuns * width));
    const std::byte *from = packed ? packed.get() : input;
    std::byte *to = unpacked ? unpacked.get() : output;
    VMESH_TRY(isNative ? link.runNatively(call, blockCount, from, to) : move(from, to));
    if (unpacked)
      return kernels.transpose(to, output, size, outputRuns, blockCount / outputRuns * width);
    return {};
  }

  /// The elements of the input that go to `member`, when it is cut up.
  Range getPart(int64_t member) const { return Range{0, inputCount}.getPart(size, member); }

  Status move(const std::byte *input, std::byte *output) {
    Range whole{0, blockCount}, mine = getPart(self);
    RangeOf part = [&](int64_t member) { return getPart(member); };
    RangeOf block = [&](int64_t member) { return Range{member * blockCount, blockCount}; };
    auto always = [](Range range) -> RangeOf { return [=](int64_t) { return range; }; };
    auto only = [&](int64_t peer) -> RangeOf {
      return [=](int64_t member) { return member == peer ? whole : Range{0, 0}; };
    };
    switch (call.kind) {
    case CollectiveKind::ReduceScatter:
      return reduceScatter(input, output);
    case CollectiveKind::AllReduce:
      VMESH_TRY(reduceScatter(input, output + mine.offset * width));
      return exchange(output, always(mine), output, part);
    case CollectiveKind::AllGather:
      return exchange(input, always(whole), output, block);
    case CollectiveKind::AllToAll:
      return exchange(input, block, output, block);
    case CollectiveKind::Broadcast:
      return exchange(input, always(self == call.peer ? whole : Range{0, 0}), output,
                      only(call.peer));
    case CollectiveKind::Permute:
      break;
    }
    return exchange(input, only((self + call.peer) % size), output,
                    only((self + size - call.peer) % size));
  }

  Status reduceScatter(const std::byte *input, std::byte *output) {
    int64_t count = getPart(self).size;
    VMESH_TRY(exchange(
        input, [&](int64_t member) { return getPart(member); }, terms.get(),
        [&](int64_t member) { return Range{member * count, count}; }));
    return kernels.combine(call.element, call.combiner, terms.get(), output, size, count);
  }

  Status exchange(const std::byte *input, const RangeOf &sent, std::byte *output,
                  const RangeOf &received) {
    std::vector<Outgoing> sends;
    std::vector<Incoming> receives;
    for (int64_t peer = 0; peer < size; ++peer) {
      Outgoing send{peer, input + sent(peer).offset * width, sent(peer).size * width};
      Incoming receive{peer, output + received(peer).offset * width, received(peer).size * width};
      if (peer == self) {
        VMESH_TRY(streams.copy(receive.data, send.data, receive.bytes));
        continue;
      }
      if (send.bytes > 0)
        sends.push_back(send);
      if (receive.bytes > 0)
        receives.push_back(receive);
    }
    return link.exchange(call.axes, sends, receives);
  }

  const Collective &call;
  int64_t size, self, width;
  int64_t inputCount, blockCount, outputCount;
  /// Every member's part of what this rank combines.
  Memory terms;
};

} // namespace

Status queueCollective(const TransferTools &tools, const MeshShape &mesh, int64_t rank,
                       const Collective &collective, const void *input, void *output) {
  return CollectiveQueuer(tools, collective, mesh.getGroupSize(collective.axes),
                          mesh.getIndexInGroup(rank, collective.axes))
      .queue(static_cast<const std::byte *>(input), static_cast<std::byte *>(output));
}

} // namespace vmesh::rt::cuda
