//===- CudaWorld.cpp - Ranks that run on CUDA devices ---------------------===//

#include "vmesh/Runtime/CudaWorld.h"

#include "CudaRank.h"
#include "Hosts.h"
#include "vmesh/Runtime/ShardedArray.h"
#include "vmesh/Runtime/Threads/ThreadTransport.h"

#include <algorithm>
#include <unistd.h>

namespace vmesh::rt {
namespace cuda {

static Result<int> countDevices(const DriverApi &api) {
  constexpr int kOldest = CUDA_VERSION / 1000 * 1000;
  if (int version = 0; api.cuDriverGetVersion(&version) == CUDA_SUCCESS && version < kOldest)
    return Error{"the driver is for CUDA " + std::to_string(version / 1000) + "." +
                 std::to_string(version / 10 % 100) + ", and vmesh needs one for CUDA " +
                 std::to_string(kOldest / 1000) + "; install NVIDIA's driver 580 or later"};
  CUresult started = api.cuInit(0);
  int count = 0;
  if (started != CUDA_ERROR_NO_DEVICE) {
    if (Status status = check(api, started, "cuInit"); !status)
      return Error{"the CUDA driver does not start: " + status.getError().message};
    VMESH_TRY(VMESH_DRIVER(api, cuDeviceGetCount, &count));
  }
  if (count == 0)
    return Error{"the CUDA driver finds no GPU; check CUDA_VISIBLE_DEVICES, or run on the CPU"};
  return count;
}

/// This rank's number among those on its machine.
static Result<int64_t> findIndexOnMachine(Communicator &host) {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  auto names = gatherFromHosts(host, name);
  VMESH_TRY(names);
  return std::count(names->begin(), names->begin() + host.getRank(), name);
}

static std::string countOf(int64_t count, const std::string &noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

namespace {

class CudaWorld final : public World {
public:
  CudaWorld(std::unique_ptr<Transport> hosts, CudaOptions options)
      : hosts(std::move(hosts)), options(std::move(options)),
        localRanks(this->hosts->getLocalRanks()), ranks(localRanks.size()),
        sharers(localRanks.size(), 1) {}

  ~CudaWorld() override {
    if (team)
      recover();
  }

  Status start() {
    VMESH_TRY(
        moveInto(team, ThreadTeam::create(std::ssize(ranks),
                                          /*spin=*/hosts->countRanksOnMachine() <= countCores())));
    // Even a process with no driver takes part, so that the others hear of it.
    Status loaded = loadDriver();
    return runOnRanks([&](int64_t member, Communicator &host) {
      if (Status started = loaded ? startRank(member, host) : loaded; !started && !host.hasFailed())
        host.fail(started.getError().message);
    });
  }

  DeviceKind getDevice() const override { return DeviceKind::Cuda; }
  const MeshShape &getMesh() const override { return hosts->getMesh(); }
  std::span<const int64_t> getLocalRanks() const override { return localRanks; }

  Transport *getPeers() override { return isOneProcess() ? nullptr : hosts.get(); }

  int getGpu(int64_t rank) const override { return getDeviceOf(rank).getOrdinal(); }

  std::string describeRoutine(const std::string &title) const override {
    return ranks.front()->getRoutines().describe(title);
  }

  Status checkFits(double bytesPerRank) const override {
    for (size_t member = 0; member < ranks.size(); ++member) {
      const Device &device = ranks[member]->getDevice();
      double needed = bytesPerRank * static_cast<double>(sharers[member]);
      if (auto total = static_cast<double>(device.getTotalBytes()); needed > total)
        return Error{"the program needs " + formatBytes(needed) + " on GPU " +
                     std::to_string(device.getOrdinal()) + ", for " +
                     countOf(sharers[member], "rank") + ", and that has " + formatBytes(total) +
                     "; shard over more GPUs, or use a smaller batch"};
    }
    return {};
  }

  Result<Memory> allocate(int64_t rank, int64_t bytes) override {
    return getDeviceOf(rank).reserve(bytes);
  }

  Status write(int64_t rank, void *device, const void *host, int64_t bytes) override {
    return getDeviceOf(rank).write(device, host, bytes);
  }

  Status read(int64_t rank, void *host, const void *device, int64_t bytes) override {
    return getDeviceOf(rank).read(host, device, bytes);
  }

  Status copy(int64_t rank, void *target, const void *source, int64_t bytes) override {
    return getDeviceOf(rank).copy(target, source, bytes);
  }

  Status run(const Program &program, std::span<ShardedArray *const> tensors, uint64_t seed,
             Interrupt interrupt) override {
    if (program.device != DeviceKind::Cuda)
      return Error{"the program was compiled for the CPU, and cannot run on a GPU"};
    std::vector<Status> marked;
    marked.reserve(ranks.size());
    for (const std::unique_ptr<CudaRank> &rank : ranks)
      marked.push_back(rank->markCaller());
    Status outcome = runOnRanks([&](int64_t member, Communicator &) {
      CudaRank &rank = *ranks[member];
      rank.attempt("", [&] { return marked[member]; });
      rank.seed = seed;
      rank.interrupt = interrupt;
      rank.marks.clear();
      rank.buffers.clear();
      for (ShardedArray *tensor : tensors)
        rank.buffers.push_back(tensor->getShard(localRanks[member]));
      rank.run(program);
    });
    if (!outcome)
      recover();
    for (const std::unique_ptr<CudaRank> &rank : ranks)
      rank->rest();
    return outcome;
  }

  std::span<const Mark> getMarks(int64_t member) const override { return ranks[member]->marks; }

private:
  using Uuid = std::array<char, sizeof(CUuuid)>;

  bool isOneProcess() const { return std::ssize(ranks) == getMesh().getNumRanks(); }

  Status runOnRanks(const std::function<void(int64_t member, Communicator &host)> &job) {
    hosts->beginRun();
    team->run([&](int64_t member) {
      job(member, hosts->getCommunicator(localRanks[member]));
      hosts->finishRank(localRanks[member]);
    });
    return hosts->endRun();
  }

  void recover() {
    team->run([&](int64_t member) {
      if (ranks[member])
        ranks[member]->recover();
    });
  }

  Status loadDriver() {
    VMESH_TRY(moveInto(api, DriverApi::load(options.platform)));
    VMESH_TRY(moveInto(numDevices, countDevices(api)));
    if (!options.devices.empty() && options.devices.size() != ranks.size())
      return Error{"the list of devices has " + countOf(std::ssize(options.devices), "GPU") +
                   ", for " + countOf(std::ssize(ranks), "rank")};
    for (int ordinal : options.devices.empty() ? std::vector{options.firstDevice} : options.devices)
      if (ordinal < 0 || ordinal >= numDevices)
        return Error{"there is no GPU " + std::to_string(ordinal) + ": the driver finds " +
                     countOf(numDevices, "GPU")};
    return {};
  }

  Status startRank(int64_t member, Communicator &host) {
    Result<int64_t> index = findIndexOnMachine(host);
    VMESH_TRY(index);
    Result<Device *> device =
        openDevice(options.devices.empty() ? (options.firstDevice + *index) % numDevices
                                           : options.devices[member]);
    VMESH_TRY(device);
    // By UUID, since a launcher may show each process a different GPU as its GPU 0.
    auto uuids = gatherFromHosts(host, std::bit_cast<Uuid>((*device)->getUuid()));
    VMESH_TRY(uuids);
    sharers[member] = std::ranges::count(*uuids, (*uuids)[host.getRank()]);
    Result<bool> usesNccl = chooseNccl(std::ssize(std::set(uuids->begin(), uuids->end())));
    VMESH_TRY(usesNccl);
    return moveInto(ranks[member],
                    CudaRank::create(**device, host, options, *usesNccl, std::ssize(ranks)));
  }

  Result<Device *> openDevice(int ordinal) {
    std::lock_guard lock(devicesMutex);
    std::shared_ptr<Device> &device = devices[ordinal];
    if (!device)
      VMESH_TRY(moveInto(device, Device::open(api, ordinal, options.framework)));
    return device.get();
  }

  Result<bool> chooseNccl(int64_t numGpus) const {
    int64_t numRanks = getMesh().getNumRanks();
    if (options.comm == CudaComm::Nccl && numGpus < numRanks)
      return Error{"NCCL needs a GPU for each rank, and the mesh has " + countOf(numRanks, "rank") +
                   " on " + countOf(numGpus, "GPU") +
                   "; use a smaller mesh. vmesh-run lets ranks share GPUs with --comm threads "
                   "(under mpirun, --comm mpi)"};
    if (options.comm != CudaComm::Best)
      return options.comm == CudaComm::Nccl;
    return numGpus == numRanks && (numRanks == 1 || !isOneProcess() || loadNccl(options.platform));
  }

  Device &getDeviceOf(int64_t rank) const {
    return ranks[std::ranges::lower_bound(localRanks, rank) - localRanks.begin()]->getDevice();
  }

  std::unique_ptr<Transport> hosts;
  CudaOptions options;
  std::vector<int64_t> localRanks;
  DriverApi api;
  int numDevices = 0;
  std::mutex devicesMutex;
  std::map<int, std::shared_ptr<Device>> devices;
  std::vector<std::unique_ptr<CudaRank>> ranks;
  /// For each local rank, how many ranks use its GPU.
  std::vector<int64_t> sharers;
  std::unique_ptr<ThreadTeam> team;
};

} // namespace
} // namespace cuda

Result<std::unique_ptr<World>> createCudaWorld(std::unique_ptr<Transport> hosts,
                                               const CudaOptions &options) {
  auto world = std::make_unique<cuda::CudaWorld>(std::move(hosts), options);
  VMESH_TRY(world->start());
  return std::unique_ptr<World>(std::move(world));
}

Result<std::unique_ptr<World>> createCudaWorld(const MeshShape &mesh, const CudaOptions &options) {
  Result<std::unique_ptr<Transport>> hosts = createThreadTransport(mesh);
  VMESH_TRY(hosts);
  return createCudaWorld(std::move(*hosts), options);
}

} // namespace vmesh::rt
