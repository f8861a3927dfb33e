//===- Collective.h - One rank's call of NCCL, and what the calls compute -===//

#pragma once

#include "Memory.h"
#include "vmesh/Base/ElementType.h"

#include <span>

namespace vmesh::emu {

struct Collective {
  enum class Kind { AllReduce, ReduceScatter, AllGather, Broadcast, Send, Recv };
  /// In the order of ncclRedOp_t.
  enum class Reduction { Sum, Prod, Max, Min, Avg };

  Kind kind;
  uint64_t count;
  ElementType type;
  Reduction reduction;
  /// The root of a broadcast, or the other end of a send or a receive.
  int peer;
  /// Where the rank's input and output are. `bytes` is 0 if it has none.
  uint64_t input, inputBytes, output, outputBytes;
  bool isDone = false;

  bool isPointToPoint() const { return kind == Kind::Send || kind == Kind::Recv; }
  /// Whether two calls that have met agree on all that they must.
  bool matches(const Collective &other) const;
  /// `ncclAllReduce(4 x f32, sum)`
  std::string str() const;
  /// The message, if a buffer is not all in memory that the device can reach.
  std::string findBadBuffer(Memory &memory, int device) const;
};

/// `calls` are those of each rank in turn, or a send and then its receive.
void runCollective(std::span<Collective *const> calls, Memory &memory);

} // namespace vmesh::emu
