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
    return getDeviceOf(rank).allocate(bytes);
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
    Status outcome = runOnRanks([&](int64_t member, Communicator &) {
      CudaRank &rank = *ranks[member];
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
    return outcome;
  }

  std::span<const Mark> getMarks(int64_t member) const override { return ranks[member]->marks; }

private:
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
    for (int ordinal : options.devices)
      if (ordinal < 0 || ordinal >= numDevices)
        return Error{"there is no GPU " + std::to_string(ordinal) + ": the driver finds " +
                     countOf(numDevices, "GPU")};
    return {};
  }

  Status startRank(int64_t member, Communicator &host) {
    Result<int64_t> index = findIndexOnMachine(host);
    VMESH_TRY(index);
    Result<Device *> device =
        openDevice(options.devices.empty() ? *index % numDevices : options.devices[member]);
    VMESH_TRY(device);
    VMESH_TRY(moveInto(sharers[member], countSharers(**device, host)));
    return moveInto(ranks[member], CudaRank::create(**device, host, options, isOneProcess()));
  }

  Result<Device *> openDevice(int ordinal) {
    std::lock_guard lock(devicesMutex);
    std::shared_ptr<Device> &device = devices[ordinal];
    if (!device)
      VMESH_TRY(moveInto(device, Device::open(api, ordinal)));
    return device.get();
  }

  /// By UUID, since a launcher may show each process a different GPU as its GPU 0.
  Result<int64_t> countSharers(const Device &device, Communicator &host) const {
    using Uuid = std::array<char, sizeof(CUuuid)>;
    auto uuids = gatherFromHosts(host, std::bit_cast<Uuid>(device.getUuid()));
    VMESH_TRY(uuids);
    auto distinct = std::ssize(std::set(uuids->begin(), uuids->end()));
    if (options.comm == CudaComm::Nccl && distinct < std::ssize(*uuids))
      return Error{
          "NCCL needs a GPU for each rank, and the mesh has " +
          countOf(std::ssize(*uuids), "rank") + " on " + countOf(distinct, "GPU") +
          "; use a smaller mesh. vmesh-run lets ranks share GPUs with --comm threads (under "
          "mpirun, --comm mpi)"};
    return std::ranges::count(*uuids, (*uuids)[host.getRank()]);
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
