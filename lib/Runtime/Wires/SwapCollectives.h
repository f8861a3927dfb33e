//===- SwapCollectives.h - Collectives as swaps of blocks -----------------===//
//
// No library combines anything: each rank receives the values that it is to combine, and does so
// itself, in rank order. A large collective still sends the least that it can. An all-reduce is a
// reduce-scatter and an all-gather, and a broadcast a scatter and an all-gather.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "WireProtocol.h"

namespace vmesh::rt {

/// Memory that is kept from one collective to the next.
class Staging {
public:
  /// Forgets what it held.
  Result<std::byte *> reserve(int64_t bytes);

private:
  Buffer buffer;
  int64_t capacity = 0;
};

/// `members` are the ranks of the group, of which this one is number `self`. Returns the bytes
/// that it has sent.
int64_t runBySwaps(WireProtocol &protocol, Staging &staging, std::span<const int64_t> members,
                   int64_t self, const Collective &call, const std::byte *input, std::byte *output);

} // namespace vmesh::rt
