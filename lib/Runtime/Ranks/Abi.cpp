//===- Abi.cpp - The functions that compiled code calls -------------------===//

#include "vmesh/Runtime/Abi.h"

#include "Rank.h"

#include <chrono>

using namespace vmesh;
using namespace vmesh::rt;

uint64_t vmesh_rt_seed(Rank *rank) {
  rank->hasGivenSeed = true;
  return rank->seed;
}

int64_t vmesh_rt_index_in_group(Rank *rank, int64_t axes) {
  const Communicator &communicator = rank->communicator;
  return communicator.getMesh().getIndexInGroup(communicator.getRank(), axes);
}

namespace {

/// One thread's part in a launch.
struct Share {
  Rank &rank;
  /// Only that one may use the communicator, and so hear that another rank has failed.
  bool isRanksOwnThread;
  std::atomic<bool> &isCutShort;
};

} // namespace

/// The one whose kernel this thread runs.
static thread_local Share *currentShare = nullptr;

int64_t vmesh_rt_must_stop() {
  auto &[rank, isRanksOwnThread, isCutShort] = *currentShare;
  if (isRanksOwnThread ? !rank.isRunning() : rank.interrupt.isAsked())
    isCutShort = true;
  return isCutShort;
}

void vmesh_rt_launch(Rank *anyRank, KernelFn kernel, void *const *operands, int64_t tasks,
                     int64_t work) {
  constexpr int64_t kWorkWorthAThread = 1 << 16, kWorkBetweenInterrupts = 1 << 26;
  auto *rank = static_cast<CpuRank *>(anyRank);
  if (!rank->isRunning())
    return;
  int64_t threads =
      std::max<int64_t>(1, std::min({rank->workers->size(), tasks, work / kWorkWorthAThread}));
  int64_t pieces = std::max<int64_t>(1, work / kWorkBetweenInterrupts / threads);
  std::atomic<bool> isCutShort = false;
  auto runShare = [&](int64_t member) {
    if (member >= threads)
      return;
    Share share{*rank, member == 0, isCutShort};
    currentShare = &share;
    int64_t begin = tasks * member / threads, end = tasks * (member + 1) / threads;
    for (int64_t step = (end - begin + pieces - 1) / pieces; begin < end; begin += step) {
      kernel(operands, begin, std::min(end, begin + step),
             rank->scratch.data() + member * kScratchBytes);
      if (begin + step < end && vmesh_rt_must_stop())
        break;
    }
    currentShare = nullptr;
  };
  if (threads == 1)
    runShare(0);
  else
    rank->workers->run(std::ref(runShare));
  if (isCutShort)
    rank->failAsInterrupted();
}

void vmesh_rt_collective(Rank *rank, const CollectiveHeader *header, const void *input,
                         void *output, const char *site) {
  Collective collective{
      .kind = header->kind,
      .axes = static_cast<AxisSet>(header->axes),
      .element = static_cast<ElementType>(header->elementType),
      .combiner = static_cast<Combiner>(header->combiner),
      .splitDim = header->splitDim,
      .concatDim = header->concatDim,
      .inputShape = {reinterpret_cast<const int64_t *>(header + 1),
                     static_cast<size_t>(header->ndim)},
      .site = site,
      .peer = header->peer,
  };
  rank->communicator.run(collective, input, output);
}

/// Null, and the run has failed, if the message must not go ahead.
static std::optional<Message> describeMessage(Rank *rank, const MessageHeader *header, int64_t peer,
                                              const char *site) {
  Communicator &communicator = rank->communicator;
  if (communicator.hasFailed())
    return std::nullopt;
  auto axes = static_cast<AxisSet>(header->axes);
  if (int64_t size = communicator.getMesh().getGroupSize(axes); peer < 0 || peer >= size) {
    communicator.fail(std::string(site) + "rank " + std::to_string(communicator.getRank()) +
                      " names the peer " + std::to_string(peer) + ", in a group of " +
                      std::to_string(size));
    return std::nullopt;
  }
  const auto *shape = reinterpret_cast<const int64_t *>(header + 1);
  ArrayType type{static_cast<ElementType>(header->elementType), {shape, shape + header->ndim}};
  return Message{axes, peer, header->tag, std::move(type), site};
}

void vmesh_rt_send(Rank *rank, const MessageHeader *header, const void *data, int64_t peer,
                   const char *site) {
  if (std::optional<Message> message = describeMessage(rank, header, peer, site))
    rank->communicator.send(*message, data);
}

void vmesh_rt_receive(Rank *rank, const MessageHeader *header, void *data, int64_t peer,
                      const char *site) {
  if (std::optional<Message> message = describeMessage(rank, header, peer, site))
    rank->communicator.receive(*message, data);
}

void vmesh_rt_mark(Rank *rank, int64_t step) {
  rank->awaitDevice();
  std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  rank->marks.push_back({step, now.count(), rank->communicator.bytesMoved});
}

int64_t vmesh_rt_is_running(Rank *rank) { return rank->isRunning(); }

void vmesh_rt_fail(Rank *rank, const char *message, int64_t witness, const char *site) {
  // After a failure kernels are skipped, so what later checks see means nothing.
  if (rank->communicator.hasFailed())
    return;
  std::string text = message;
  if (size_t hole = text.find("{}"); hole != std::string::npos)
    text.replace(hole, 2, std::to_string(witness));
  rank->communicator.fail(site + text);
}

void vmesh_rt_custom_call(Rank *rank, vmesh_custom_call body, void *const *buffers,
                          const int64_t *types, int64_t numOperands, int64_t numResults,
                          const char *site) {
  if (!rank->isRunning())
    return;
  std::vector<vmesh_tensor> tensors;
  for (int64_t i = 0; i < numOperands + numResults; ++i) {
    tensors.push_back(
        {buffers[i], types + 2, static_cast<int32_t>(types[1]), static_cast<int32_t>(types[0])});
    types += 2 + types[1];
  }
  if (const char *problem =
          body(tensors.data(), numOperands, tensors.data() + numOperands, numResults))
    rank->communicator.fail(std::string(site) + "the custom call failed: " + problem);
}
