//===- CudaRank.cpp - A rank that runs on a GPU ---------------------------===//

#include "CudaRank.h"

#include "Hosts.h"

#include <algorithm>
#include <cstring>
#include <tuple>

namespace vmesh::rt::cuda {

Result<std::unique_ptr<CudaRank>> CudaRank::create(Device &device, Communicator &host,
                                                   const CudaOptions &options, bool usesNccl,
                                                   int64_t numLocal) {
  Device::Scope scope(device);
  auto streams = std::make_unique<Streams>(device);
  VMESH_TRY(streams->initialize());
  std::unique_ptr<Link> link = usesNccl ? createNcclLink(*streams, host, options, numLocal == 1)
                               : numLocal == host.getMesh().getNumRanks()
                                   ? createPeerCopyLink(*streams, host)
                                   : createHostCopyLink(*streams, host);
  auto transfers = std::make_unique<DeviceCommunicator>(host, *streams, std::move(link),
                                                        options.platform.takesBitcode);
  std::unique_ptr<CudaRank> rank(
      new CudaRank(std::move(streams), std::move(transfers), host, options));
  VMESH_TRY(rank->initialize());
  return rank;
}

CudaRank::CudaRank(std::unique_ptr<Streams> streams, std::unique_ptr<DeviceCommunicator> transfers,
                   Communicator &host, const CudaOptions &options)
    : Rank(*transfers), host(host), options(options), streams(std::move(streams)),
      transfers(std::move(transfers)), matmuls(*this->streams, options),
      routines(*this->streams, matmuls, options.platform) {}

Status CudaRank::initialize() {
  Device &device = getDevice();
  void *memory = nullptr;
  VMESH_TRY(VMESH_DRIVER(device.api, cuMemAllocHost, &memory, sizeof(Pinned)));
  pinnedMemory = device.own(memory, device.api.cuMemFreeHost);
  pinned = new (memory) Pinned;
  VMESH_TRY(moveInto(callerDone, device.createEvent()));
  VMESH_TRY(moveInto(status, device.allocate(sizeof(DeviceStatus))));
  return setAbandoned(false);
}

/// On a stream of its own, since the rank's may be stuck.
Status CudaRank::setAbandoned(bool value) {
  int64_t word = value;
  isAbandoned = true;
  VMESH_TRY(getDevice().write(&getStatus()->isAbandoned, &word, sizeof word));
  isAbandoned = value;
  return {};
}

Status CudaRank::markCaller() {
  Device::Scope scope(getDevice());
  return getDevice().markCaller(callerDone.get());
}

void CudaRank::rest() {
  if (!getDevice().isGuest())
    return;
  arena.reset();
  arenaBytes = -1;
}

void CudaRank::run(const Program &program) {
  Device::Scope scope(getDevice());
  attempt("", [&] { return execute(program); });
}

void CudaRank::recover() {
  // A device that cannot take this runs no more kernels either.
  std::ignore = setAbandoned(true);
  endTransfers();
}

void CudaRank::endTransfers() {
  Device::Scope scope(getDevice());
  // NCCL does not let go of a communicator while a graph holds its work.
  for (auto &[identity, program] : programs)
    program.graphs.clear();
  transfers->reset();
}

Status CudaRank::execute(const Program &program) {
  Device &device = getDevice();
  CUstream stream = streams->getKernelStream();
  if (isAbandoned)
    VMESH_TRY(setAbandoned(false));
  VMESH_TRY(prepare(program));
  Result<RunMode> mode = agreeOnMode();
  VMESH_TRY(mode);
  if (*mode == RunMode::Record) {
    // Another thread, or a library, can spoil a capture. Any real fault will come up again.
    auto recorded = gatherFromHosts(host, static_cast<char>(static_cast<bool>(record(program))));
    VMESH_TRY(recorded);
    if (std::ranges::min(*recorded) == 0) {
      streams->drain();
      current->graphs.clear();
      current->hasFailedToRecord = true;
      mode = RunMode::Direct;
    }
  }

  pinned->initial = {.seed = seed};
  VMESH_TRY(VMESH_DRIVER(device.api, cuStreamWaitEvent, stream, callerDone.get(), 0));
  VMESH_TRY(device.followCaller(stream));
  // The run may be abandoned before this copy is made.
  VMESH_TRY(VMESH_DRIVER(device.api, cuMemcpyHtoDAsync, toAddress(status.get()), &pinned->initial,
                         offsetof(DeviceStatus, isAbandoned), stream));
  if (*mode == RunMode::Direct)
    VMESH_TRY(queueProgram(program));
  else
    VMESH_TRY(VMESH_DRIVER(device.api, cuGraphLaunch, current->graphs.getCurrent().get(), stream));
  return synchronize();
}

Status CudaRank::prepare(const Program &program) {
  std::erase_if(programs, [](const auto &entry) { return entry.first.expired(); });
  current = &programs.try_emplace(program.identity, getDevice()).first->second;
  if (program.type.arenaBytes > arenaBytes) {
    // The old one goes first, in case there is no room for both.
    arena.reset();
    arenaBytes = -1;
    VMESH_TRY(moveInto(arena, getDevice().reserve(program.type.arenaBytes)));
    arenaBytes = program.type.arenaBytes;
  }
  buffers.push_back(arena.get());
  return {};
}

/// A replay has no rounds, and NCCL needs all ranks of a graph to be recorded and launched
/// together.
Result<RunMode> CudaRank::agreeOnMode() {
  RunMode possible = current->graphs.select(buffers);
  auto modes = gatherFromHosts(host, options.useGraphs && current->isRecordable ? possible
                                                                                : RunMode::Direct);
  VMESH_TRY(modes);
  return std::ranges::min(*modes);
}

Status CudaRank::queueProgram(const Program &program) {
  // A graph unrolls the host's loops, and each of its nodes takes memory on the device.
  constexpr int64_t kMaxRecorded = 10000;
  int64_t before = streams->countBegun(), unrecordable = routines.countUnrecordable();
  hasSynchronized = hasGivenSeed = false;
  program.entry(this, buffers.data());
  bool areTransfersRecordable = transfers->finish();
  VMESH_TRY(streams->join());
  VMESH_TRY(checkRunning(host));
  current->isRecordable = areTransfersRecordable && !hasSynchronized && !hasGivenSeed &&
                          !current->hasFailedToRecord &&
                          routines.countUnrecordable() == unrecordable &&
                          streams->countBegun() - before <= kMaxRecorded;
  return {};
}

Status CudaRank::record(const Program &program) {
  Device &device = getDevice();
  CUstream stream = streams->getKernelStream();
  // Other threads, of other ranks or of the caller, stay free to allocate and to wait.
  VMESH_TRY(
      VMESH_DRIVER(device.api, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  recording.emplace();
  Status queued = queueProgram(program);
  Status attempted = *std::exchange(recording, std::nullopt);
  CUgraph captured = nullptr;
  Status ended = VMESH_DRIVER(device.api, cuStreamEndCapture, stream, &captured);
  Owned<CUgraph> graph = device.own(captured, device.api.cuGraphDestroy);
  VMESH_TRY(attempted);
  VMESH_TRY(queued);
  VMESH_TRY(ended);
  CUgraphExec executable = nullptr;
  VMESH_TRY(VMESH_DRIVER(device.api, cuGraphInstantiateWithFlags, &executable, captured, 0));
  current->graphs.getCurrent() = device.own(executable, device.api.cuGraphExecDestroy);
  return {};
}

Status CudaRank::launch(const void *image, const char *kernel, const LaunchHeader &header,
                        const uint64_t *parameters) {
  if (header.gridX == 0 || header.gridY == 0 || header.gridZ == 0)
    return {};
  Result<Module *> module = current->getModule(image);
  VMESH_TRY(module);
  const auto *uses = reinterpret_cast<const ParameterUse *>(&header + 1);
  std::vector<Access> accesses;
  for (int64_t i = 0; i < header.numParameters; ++i)
    if (uses[i].bytes > 0)
      accesses.push_back({parameters[i], uses[i].bytes, uses[i].isWritten != 0});
  VMESH_TRY(streams->beginKernel(accesses));
  return (*module)->launch(kernel, header, parameters, streams->getKernelStream());
}

Status CudaRank::queueRead(void *target, const void *source, int64_t bytes) {
  return VMESH_DRIVER(getDevice().api, cuMemcpyDtoHAsync, target, toAddress(source), bytes,
                      streams->getKernelStream());
}

Status CudaRank::synchronize(void *target, const void *source, int64_t bytes) {
  hasSynchronized = true;
  bool isSmall = bytes > 0 && bytes <= std::ssize(pinned->value);
  VMESH_TRY(streams->join());
  VMESH_TRY(queueRead(&pinned->latest, status.get(), sizeof(DeviceStatus)));
  if (isSmall)
    VMESH_TRY(queueRead(pinned->value.data(), source, bytes));
  VMESH_TRY(transfers->awaitKernels());

  if (int64_t number = pinned->latest.failedCheck;
      number != 0 && number != DeviceStatus::kFailedElsewhere) {
    const LoadedProgram::Check *failed = current->findCheck(number);
    if (!failed)
      return Error{"a kernel has reported the unknown check " + std::to_string(number)};
    vmesh_rt_fail(this, failed->message, pinned->latest.witness, failed->site);
  }
  VMESH_TRY(checkRunning(host));
  if (!isSmall)
    return getDevice().read(target, source, bytes);
  std::memcpy(target, pinned->value.data(), bytes);
  return {};
}

} // namespace vmesh::rt::cuda
