//===- CpuWorld.cpp - Ranks that run on the host's cores ------------------===//

#include "Rank.h"
#include "vmesh/Runtime/ShardedArray.h"
#include "vmesh/Runtime/Threads/ThreadTransport.h"

#include <algorithm>

namespace vmesh::rt {
namespace {

class CpuWorld : public World {
public:
  explicit CpuWorld(std::unique_ptr<Transport> transport)
      : transport(std::move(transport)), localRanks(this->transport->getLocalRanks()) {}

  Status startThreads() {
    int64_t sharers = transport->countRanksOnCores(), cores = countCores();
    int64_t threads = std::max<int64_t>(1, cores / sharers);
    for (int64_t index : localRanks) {
      Result<std::unique_ptr<ThreadTeam>> workers = ThreadTeam::create(threads, /*spin=*/true);
      if (!workers)
        return workers.getError();
      Result<Buffer> scratch = Buffer::allocate(threads * kScratchBytes);
      if (!scratch)
        return scratch.getError();
      CpuRank &rank = ranks.emplace_back(transport->getCommunicator(index));
      rank.workers = std::move(*workers);
      rank.scratch = std::move(*scratch);
    }
    Result<std::unique_ptr<ThreadTeam>> created =
        ThreadTeam::create(std::ssize(ranks), /*spin=*/sharers <= cores);
    if (!created)
      return created.getError();
    team = std::move(*created);
    return {};
  }

  DeviceKind getDevice() const override { return DeviceKind::Cpu; }
  const MeshShape &getMesh() const override { return transport->getMesh(); }
  std::span<const int64_t> getLocalRanks() const override { return localRanks; }

  Transport *getPeers() override {
    return std::ssize(localRanks) < getMesh().getNumRanks() ? transport.get() : nullptr;
  }

  Status checkFits(double bytesPerRank) const override {
    return checkFitsInMemory(bytesPerRank * static_cast<double>(transport->countRanksOnMachine()));
  }

  Result<Memory> allocate(int64_t, int64_t bytes) override {
    Result<Buffer> buffer = Buffer::allocate(bytes);
    if (!buffer)
      return buffer.getError();
    auto owner = std::make_shared<Buffer>(std::move(*buffer));
    return Memory(owner, owner->data());
  }

  Status write(int64_t, void *device, const void *host, int64_t bytes) override {
    std::copy_n(static_cast<const std::byte *>(host), bytes, static_cast<std::byte *>(device));
    return {};
  }

  Status read(int64_t, void *host, const void *device, int64_t bytes) override {
    std::copy_n(static_cast<const std::byte *>(device), bytes, static_cast<std::byte *>(host));
    return {};
  }

  Status copy(int64_t rank, void *target, const void *source, int64_t bytes) override {
    return write(rank, target, source, bytes);
  }

  Status run(const Program &program, std::span<ShardedArray *const> tensors, uint64_t seed,
             Interrupt interrupt) override {
    // Other processes may have begun the run, and see this as its failure.
    if (Status grown = growArenas(program.type.arenaBytes); !grown)
      return agree(getPeers(), grown);
    transport->beginRun();
    team->run([&](int64_t member) {
      CpuRank &rank = ranks[member];
      rank.seed = seed;
      rank.interrupt = interrupt;
      rank.marks.clear();
      rank.buffers.clear();
      for (ShardedArray *tensor : tensors)
        rank.buffers.push_back(tensor->getShard(localRanks[member]));
      rank.buffers.push_back(rank.arena.data());
      program.entry(&rank, rank.buffers.data());
      transport->finishRank(localRanks[member]);
    });
    return transport->endRun();
  }

  std::span<const Mark> getMarks(int64_t member) const override { return ranks[member].marks; }

private:
  Status growArenas(int64_t bytes) {
    if (bytes <= arenaBytes)
      return {};
    if (Status fits = checkFits(static_cast<double>(bytes)); !fits)
      return fits;
    for (CpuRank &rank : ranks) {
      Result<Buffer> arena = Buffer::allocate(bytes);
      if (!arena)
        return arena.getError();
      rank.arena = std::move(*arena);
    }
    arenaBytes = bytes;
    return {};
  }

  std::unique_ptr<Transport> transport;
  std::vector<int64_t> localRanks;
  std::vector<CpuRank> ranks;
  std::unique_ptr<ThreadTeam> team;
  /// The most that any program has needed.
  int64_t arenaBytes = -1;
};

} // namespace

Result<std::unique_ptr<World>> createCpuWorld(std::unique_ptr<Transport> transport) {
  auto world = std::make_unique<CpuWorld>(std::move(transport));
  if (Status started = agree(world->getPeers(), world->startThreads()); !started)
    return started.getError();
  return std::unique_ptr<World>(std::move(world));
}

Result<std::unique_ptr<World>> createThreadWorld(const MeshShape &mesh) {
  Result<std::unique_ptr<Transport>> transport = createThreadTransport(mesh);
  return transport ? createCpuWorld(std::move(*transport)) : transport.getError();
}

} // namespace vmesh::rt
