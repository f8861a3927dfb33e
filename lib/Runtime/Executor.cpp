//===- Executor.cpp - Runs a compiled program on every rank of a mesh -----===//

#include "vmesh/Runtime/Executor.h"

#include "Rank.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Runtime/ThreadTransport.h"

namespace vmesh::rt {

double EntryType::getBytesPerRank() const {
  auto bytes = static_cast<double>(arenaBytes);
  for (const ShardedArrayType &argument : arguments)
    bytes += static_cast<double>(argument.getLocalType().getByteSize());
  for (size_t i = 0; i < results.size(); ++i)
    if (!donors[i])
      bytes += static_cast<double>(results[i].getLocalType().getByteSize());
  return bytes;
}

static Result<std::unique_ptr<Rank>> createRank(Communicator &communicator, int64_t arenaBytes,
                                                int64_t threads) {
  Result<std::unique_ptr<ThreadTeam>> workers = ThreadTeam::create(threads, /*spin=*/true);
  if (!workers)
    return workers.getError();
  Result<Buffer> scratch = Buffer::allocate(threads * kScratchBytes);
  if (!scratch)
    return scratch.getError();
  Result<Buffer> arena = Buffer::allocate(arenaBytes);
  if (!arena)
    return arena.getError();
  auto rank = std::make_unique<Rank>(communicator);
  rank->workers = std::move(*workers);
  rank->scratch = std::move(*scratch);
  rank->arena = std::move(*arena);
  return rank;
}

Result<std::unique_ptr<Executor>> Executor::create(EntryFn entry, const EntryType &type) {
  int64_t numRanks = type.mesh.getNumRanks(), cores = countCores();
  if (numRanks > kMaxThreadRanks)
    return Error{"the mesh has " + std::to_string(numRanks) + " ranks, and at most " +
                 std::to_string(kMaxThreadRanks) + " can run as threads"};
  if (Status fits = checkFitsInMemory(type.getBytesPerRank() * static_cast<double>(numRanks));
      !fits)
    return fits.getError();

  std::unique_ptr<Executor> executor(new Executor);
  bool spin = numRanks <= cores;
  executor->entry = entry;
  executor->transport = std::make_unique<ThreadTransport>(type.mesh, spin);
  for (int64_t index = 0; index < numRanks; ++index) {
    Result<std::unique_ptr<Rank>> rank =
        createRank(executor->transport->getCommunicator(index), type.arenaBytes,
                   std::max<int64_t>(1, cores / numRanks));
    if (!rank)
      return rank.getError();
    executor->ranks.push_back(std::move(*rank));
  }
  Result<std::unique_ptr<ThreadTeam>> team = ThreadTeam::create(numRanks, spin);
  if (!team)
    return team.getError();
  executor->team = std::move(*team);
  return executor;
}

Executor::~Executor() = default;

Status Executor::run(std::span<ShardedArray *const> tensors, uint64_t seed) {
  transport->beginRun();
  team->run([&](int64_t index) {
    Rank &rank = *ranks[index];
    rank.seed = seed;
    rank.buffers.clear();
    for (ShardedArray *tensor : tensors)
      rank.buffers.push_back(tensor->getShard(index));
    rank.buffers.push_back(rank.arena.data());
    entry(&rank, rank.buffers.data());
    transport->finishRank(index);
  });
  return transport->getOutcome();
}

} // namespace vmesh::rt
