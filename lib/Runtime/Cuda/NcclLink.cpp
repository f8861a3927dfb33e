//===- NcclLink.cpp - The link between ranks that each have a GPU ---------===//
//
// There is a communicator for each set of mesh axes, made when it is first used. All are
// non-blocking, so that no call waits for a dead peer: the link polls, and watches for failure.
//
//===----------------------------------------------------------------------===//

#include "Hosts.h"
#include "Link.h"
#include "vmesh/Runtime/Threads/ThreadTeam.h"

#include <map>
#include <optional>
#include <thread>

namespace vmesh::rt::cuda {
namespace {

struct Reduction {
  ncclDataType_t type;
  ncclRedOp_t op;
};

} // namespace

/// NCCL has no 16-bit integers, and it rounds f16 and bf16 after every step.
static std::optional<ncclDataType_t> toDataType(ElementType element) {
  // clang-format off
  switch (element) {
  case ElementType::Bool:
  case ElementType::U8: return ncclUint8;
  case ElementType::I8: return ncclInt8;
  case ElementType::I32: return ncclInt32;
  case ElementType::U32: return ncclUint32;
  case ElementType::I64: return ncclInt64;
  case ElementType::U64: return ncclUint64;
  case ElementType::F32: return ncclFloat32;
  case ElementType::F64: return ncclFloat64;
  default: return std::nullopt;
  }
  // clang-format on
}

static std::optional<Reduction> findReduction(const Collective &collective, bool inRankOrder) {
  std::optional<ncclDataType_t> type = toDataType(collective.element);
  if (!type)
    return std::nullopt;
  bool isFloat = *type == ncclFloat32 || *type == ncclFloat64;
  bool isBool = collective.element == ElementType::Bool;
  if (isFloat && inRankOrder)
    return std::nullopt;
  switch (collective.combiner) {
  case Combiner::Sum:
    return Reduction{*type, isBool ? ncclMax : ncclSum};
  case Combiner::Prod:
    return Reduction{*type, isBool ? ncclMin : ncclProd};
  case Combiner::Max:
  case Combiner::Min:
    // NCCL does not promise to keep a NaN.
    if (isFloat)
      return std::nullopt;
    return Reduction{*type, collective.combiner == Combiner::Max ? ncclMax : ncclMin};
  case Combiner::Avg:
    // ncclAvg scales each term first, so the average of equal values need not be that value.
    break;
  }
  return std::nullopt;
}

Result<NcclApi> loadNccl(const CudaPlatform &platform) {
  Result<NcclApi> api = NcclApi::load(platform);
  VMESH_TRY(api);
  // Older ones cannot be trusted with non-blocking communicators, used and aborted in groups.
  if (int code = 0; api->ncclGetVersion(&code) != ncclSuccess || code < NCCL_VERSION(2, 27, 0))
    return Error{"found NCCL " + std::to_string(code / 10000) + "." +
                 std::to_string(code / 100 % 100) + ", and vmesh needs 2.27 or later"};
  return api;
}

namespace {

class NcclLink final : public Link {
public:
  NcclLink(Streams &streams, Communicator &host, const CudaOptions &options, bool isAloneInProcess)
      : Link(streams, host), options(options), isAloneInProcess(isAloneInProcess) {}

  Status exchange(AxisSet axes, std::span<const Outgoing> sends,
                  std::span<const Incoming> receives) override {
    Result<ncclComm_t> comm = connect(axes);
    VMESH_TRY(comm);
    if (sends.empty() && receives.empty())
      return {};
    CUstream stream = streams.getTransferStream();
    VMESH_TRY(check(api.ncclGroupStart(), "ncclGroupStart"));
    // The group must be closed even if a call in it fails.
    Status queued;
    for (const Outgoing &send : sends)
      if (queued)
        queued = check(api.ncclSend(send.data, send.bytes, ncclUint8, send.peer, *comm, stream),
                       "ncclSend");
    for (const Incoming &receive : receives)
      if (queued)
        queued =
            check(api.ncclRecv(receive.data, receive.bytes, ncclUint8, receive.peer, *comm, stream),
                  "ncclRecv");
    ncclResult_t ended = api.ncclGroupEnd();
    VMESH_TRY(queued);
    return complete(*comm, ended, "ncclGroupEnd");
  }

  bool hasNative(const Collective &collective) const override {
    using enum CollectiveKind;
    if (collective.kind == AllReduce || collective.kind == ReduceScatter)
      return findReduction(collective, options.combineInRankOrder).has_value();
    return collective.kind == AllGather || collective.kind == Broadcast;
  }

  Status runNatively(const Collective &collective, int64_t count, const void *input,
                     void *output) override {
    Result<ncclComm_t> connected = connect(collective.axes);
    VMESH_TRY(connected);
    ncclComm_t comm = *connected;
    CUstream stream = streams.getTransferStream();
    int64_t bytes = count * getByteWidth(collective.element);
    if (collective.kind == CollectiveKind::AllGather)
      return complete(comm, api.ncclAllGather(input, output, bytes, ncclUint8, comm, stream),
                      "ncclAllGather");
    if (collective.kind == CollectiveKind::Broadcast)
      return complete(
          comm, api.ncclBroadcast(input, output, bytes, ncclUint8, collective.peer, comm, stream),
          "ncclBroadcast");
    auto [type, op] = *findReduction(collective, options.combineInRankOrder);
    if (collective.kind == CollectiveKind::AllReduce)
      return complete(comm, api.ncclAllReduce(input, output, count, type, op, comm, stream),
                      "ncclAllReduce");
    return complete(comm, api.ncclReduceScatter(input, output, count, type, op, comm, stream),
                    "ncclReduceScatter");
  }

  /// NCCL's manual warns that graphs may deadlock if a process has several GPUs. And a graph
  /// registers its buffers, whose addresses a framework's allocator may later give other pages.
  bool isRecordable() const override { return isAloneInProcess && !streams.getDevice().isGuest(); }

  Status awaitKernels() override {
    if (comms.empty())
      return Link::awaitKernels();
    const DriverApi &driver = streams.getDevice().api;
    return poll([&]() -> Result<bool> {
      CUresult state = driver.cuStreamQuery(streams.getKernelStream());
      // Even if the stream is idle: an error may be why.
      for (auto [axes, comm] : comms)
        VMESH_TRY(isSettled(comm, "a transfer between GPUs"));
      if (state == CUDA_ERROR_NOT_READY)
        return false;
      VMESH_TRY(cuda::check(driver, state, "cuStreamQuery"));
      return true;
    });
  }

  void disconnect() override {
    if (comms.empty())
      return;
    // One at a time, the first could wait for a kernel that only aborting the second would end.
    api.ncclGroupStart();
    for (auto [axes, comm] : comms)
      api.ncclCommAbort(comm);
    api.ncclGroupEnd();
    comms.clear();
  }

private:
  Result<ncclComm_t> connect(AxisSet axes) {
    const MeshShape &mesh = host.getMesh();
    // An axis of size 1 changes no group.
    for (size_t axis = 0; axis < mesh.getNumAxes(); ++axis)
      if (mesh.getAxisSize(axis) == 1)
        axes &= ~(AxisSet{1} << axis);
    if (auto known = comms.find(axes); known != comms.end())
      return known->second;

    if (!api.ncclGetVersion)
      VMESH_TRY(moveInto(api, loadNccl(options.platform)));
    int64_t self = mesh.getIndexInGroup(host.getRank(), axes);
    ncclUniqueId id{};
    if (self == 0)
      VMESH_TRY(check(api.ncclGetUniqueId(&id), "ncclGetUniqueId"));
    auto ids = gatherFromHosts<ncclUniqueId>(host, axes, {&id, 1});
    VMESH_TRY(ids);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t comm = nullptr;
    ncclResult_t started =
        api.ncclCommInitRankConfig(&comm, mesh.getGroupSize(axes), ids->front(), self, &config);
    // Even one that is half made has to be aborted.
    if (comm)
      comms[axes] = comm;
    VMESH_TRY(complete(comm, started, "ncclCommInitRankConfig"));
    return comm;
  }

  /// Waits until NCCL has put a call's work on the stream, and not until that has run.
  Status complete(ncclComm_t comm, ncclResult_t result, const char *what) {
    VMESH_TRY(check(result, what));
    return poll([&] { return isSettled(comm, what); });
  }

  Result<bool> isSettled(ncclComm_t comm, const char *what) {
    ncclResult_t state = ncclSuccess;
    VMESH_TRY(check(api.ncclCommGetAsyncError(comm, &state), "ncclCommGetAsyncError"));
    VMESH_TRY(check(state, what));
    return state == ncclSuccess;
  }

  /// Until `isDone` holds or fails, or another rank fails.
  Status poll(const std::function<Result<bool>()> &isDone) {
    Status outcome;
    auto isOver = [&] {
      Result<bool> done = isDone();
      outcome = !done ? done.getError() : *done ? Status() : checkRunning(host);
      return !outcome || *done;
    };
    if (!spinUntil(isOver))
      while (!isOver())
        std::this_thread::sleep_for(std::chrono::microseconds(20));
    return outcome;
  }

  Status check(ncclResult_t result, const char *what) const {
    if (result == ncclSuccess || result == ncclInProgress)
      return {};
    return Error{std::string(what) + " failed on rank " + std::to_string(host.getRank()) + ": " +
                 api.ncclGetErrorString(result) + " (NCCL error " + std::to_string(result) + ")"};
  }

  const CudaOptions &options;
  NcclApi api;
  bool isAloneInProcess;
  std::map<AxisSet, ncclComm_t> comms;
};

} // namespace

std::unique_ptr<Link> createNcclLink(Streams &streams, Communicator &host,
                                     const CudaOptions &options, bool isAloneInProcess) {
  return std::make_unique<NcclLink>(streams, host, options, isAloneInProcess);
}

} // namespace vmesh::rt::cuda
