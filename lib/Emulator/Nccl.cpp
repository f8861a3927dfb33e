//===- Nccl.cpp - NCCL's communicators, groups and rules for a call -------===//

#include "Communicator.h"
#include "StandIns.h"

#include <unistd.h>

namespace vmesh::emu {

using Kind = Collective::Kind;

namespace {

struct UniqueId {
  int64_t process, number;
};

/// The calls that a thread has made on one communicator, in its open group.
struct Batch {
  std::shared_ptr<Communicator> communicator;
  std::shared_ptr<Stream> stream;
  std::vector<Collective> calls;
};

struct Group {
  int depth = 0;
  std::vector<Batch> batches;
  std::vector<std::shared_ptr<Communicator>> joining;
  NcclFault error;
};

struct Library {
  Handles<ncclComm_t, Communicator> communicators;
  /// By the number in a unique id. Null until the first rank joins, and gone after the last.
  std::map<int64_t, std::shared_ptr<Clique>> forming;
  int64_t lastId = 0;
  std::map<std::thread::id, Group> groups;
};

} // namespace

static Library &getLibrary() {
  static Library &library = *new Library;
  return library;
}

static Group &getGroup() { return getLibrary().groups[std::this_thread::get_id()]; }

static NcclFault fromDriver(const Fault &fault) {
  return fault ? NcclFault{ncclUnhandledCudaError, fault.message} : NcclFault{};
}

static NcclFault findCommunicator(ncclComm_t handle, std::shared_ptr<Communicator> &communicator) {
  communicator = getLibrary().communicators.find(handle);
  if (communicator)
    return {};
  return fail(ncclInvalidArgument, "the communicator is aborted or was never created");
}

/// What ncclCommGetAsyncError reports.
static NcclFault getState(const Communicator &communicator) {
  if (communicator.error || (communicator.clique->isComplete() && !communicator.inProgress))
    return communicator.error;
  return fail(ncclInProgress, "the communicator's last call has not finished");
}

const char *ncclGetErrorString(Machine &, ncclResult_t result) { return explain(result); }

NcclFault ncclGetVersion(Machine &m, int *version) {
  *version = m.options && m.options->ncclVersion ? m.options->ncclVersion : NCCL_VERSION_CODE;
  return {};
}

//===----------------------------------------------------------------------===//
// Groups
//===----------------------------------------------------------------------===//

static NcclFault awaitClique(Machine &m, const Communicator &communicator) {
  auto deadline = std::chrono::steady_clock::now() + m.options->patience;
  while (!communicator.isAborted && getState(communicator).code == ncclInProgress) {
    if (std::chrono::steady_clock::now() > deadline)
      communicator.clique->failAll(fail(ncclRemoteError, "timed out: a rank has not joined"));
    m.scheduler.pause();
  }
  return communicator.error;
}

NcclFault ncclGroupStart(Machine &) {
  ++getGroup().depth;
  return {};
}

/// The real library hands a non-blocking call to a thread of its own. So its kernel is not in the
/// stream until the caller has polled, and what the caller enqueues sooner comes before it.
NcclFault ncclGroupEnd(Machine &m) {
  if (getGroup().depth == 0)
    return fail(ncclInvalidUsage, "ncclGroupEnd has no ncclGroupStart");
  if (--getGroup().depth > 0)
    return {};
  Group group = std::exchange(getGroup(), {});
  VMESH_RETURN_IF_FAILED(group.error);

  auto enqueueAll = [&m, batches = std::make_shared<std::vector<Batch>>(group.batches)]() -> Fault {
    for (const Batch &batch : std::exchange(*batches, {}))
      VMESH_RETURN_IF_FAILED(
          m.enqueue(*batch.stream, makeGroupWork(m, batch.communicator, batch.calls)));
    return {};
  };
  bool isBlocking = true;
  for (const std::shared_ptr<Communicator> &communicator : group.joining) {
    isBlocking &= communicator->isBlocking;
    if (communicator->isBlocking)
      VMESH_RETURN_IF_FAILED(awaitClique(m, *communicator));
  }
  for (const Batch &batch : group.batches)
    if (!batch.communicator->isBlocking && !batch.communicator->isAborted) {
      batch.communicator->inProgress = enqueueAll;
      isBlocking = false;
    }
  return isBlocking ? fromDriver(enqueueAll()) : fail(ncclInProgress, "the call has not finished");
}

/// A call outside a group is a group of its own.
static NcclFault callInGroup(Machine &m, llvm::function_ref<NcclFault(Group &)> call) {
  Group &group = getGroup();
  ++group.depth;
  NcclFault error = call(group);
  if (error && !group.error)
    group.error = error;
  NcclFault outcome = ncclGroupEnd(m);
  return error ? error : outcome;
}

//===----------------------------------------------------------------------===//
// Communicators
//===----------------------------------------------------------------------===//

NcclFault ncclGetUniqueId(Machine &, ncclUniqueId *out) {
  UniqueId id{getpid(), ++getLibrary().lastId};
  getLibrary().forming[id.number] = nullptr;
  *out = {};
  std::memcpy(out->internal, &id, sizeof id);
  return {};
}

static NcclFault join(Machine &m, Communicator joiner, int size, UniqueId id,
                      std::shared_ptr<Communicator> &joined) {
  if (joiner.rank < 0 || joiner.rank >= size)
    return fail(ncclInvalidArgument, "there is no rank {0} among {1}", joiner.rank, size);
  auto found = getLibrary().forming.find(id.number);
  if (id.process != getpid() || found == getLibrary().forming.end())
    return fail(ncclInvalidArgument, "the unique id is used up, or is not from this process. The "
                                     "emulator's NCCL does not reach other processes");
  if (!found->second)
    found->second = std::make_shared<Clique>(Clique{decltype(Clique::members)(size)});
  std::shared_ptr<Clique> clique = found->second;
  if (std::ssize(clique->members) != size || clique->members[joiner.rank]) {
    NcclFault error = fail(ncclInvalidUsage, "rank {0} of {1} joins twice, or among {2}",
                           joiner.rank, size, clique->members.size());
    clique->failAll(error);
    return error;
  }

  joiner.clique = clique;
  joined = clique->members[joiner.rank] = std::make_shared<Communicator>(joiner);
  for (const std::shared_ptr<Communicator> &other : clique->members) {
    if (!other || other == joined)
      continue;
    if (other->error)
      clique->failAll(NcclFault(other->error));
    else if (other->isAborted)
      clique->failAll(fail(ncclRemoteError, "rank {0} has aborted", other->rank));
    else if (other->device == joiner.device)
      clique->failAll(fail(ncclInvalidUsage, "ranks {0} and {1} are both on device {2}",
                           other->rank, joiner.rank, joiner.device->number));
  }
  if (clique->isComplete())
    getLibrary().forming.erase(found);
  m.scheduler.wake();
  return {};
}

NcclFault ncclCommInitRankConfig(Machine &m, ncclComm_t *handle, int size, ncclUniqueId uniqueId,
                                 int rank, ncclConfig_t *config) {
  *handle = nullptr;
  return callInGroup(m, [&](Group &group) -> NcclFault {
    Device *device;
    VMESH_RETURN_IF_FAILED(fromDriver(m.getCurrentDevice(device)));
    VMESH_RETURN_IF_FAILED(fromDriver(m.checkNoCapture("create a communicator")));
    ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
    if (config && config->magic != initial.magic)
      return fail(ncclInvalidArgument, "the config is not from NCCL_CONFIG_INITIALIZER");
    UniqueId id;
    std::memcpy(&id, uniqueId.internal, sizeof id);
    std::shared_ptr<Communicator> joined;
    VMESH_RETURN_IF_FAILED(
        join(m, {device, rank, !config || config->blocking != 0}, size, id, joined));
    *handle = getLibrary().communicators.add(joined);
    group.joining.push_back(joined);
    return {};
  });
}

NcclFault ncclCommGetAsyncError(Machine &m, ncclComm_t handle, ncclResult_t *result) {
  std::shared_ptr<Communicator> communicator;
  VMESH_RETURN_IF_FAILED(findCommunicator(handle, communicator));
  if (communicator->inProgress)
    if (NcclFault error = fromDriver(std::exchange(communicator->inProgress, nullptr)()))
      communicator->error = error;
  NcclFault state = getState(*communicator);
  *result = state.code;
  if (state)
    getLastFailure<ncclResult_t>() = state;
  if (state.code == ncclInProgress)
    m.scheduler.pause();
  return {};
}

NcclFault ncclCommAbort(Machine &m, ncclComm_t handle) {
  if (!handle)
    return {};
  std::shared_ptr<Communicator> communicator;
  VMESH_RETURN_IF_FAILED(findCommunicator(handle, communicator));
  if (!communicator->clique->isComplete())
    communicator->clique->failAll(
        fail(ncclRemoteError, "rank {0} has aborted", communicator->rank));
  communicator->isAborted = true;
  communicator->clique = nullptr;
  communicator->inProgress = nullptr;
  communicator->tasks.clear();
  getLibrary().communicators.remove(handle);
  m.scheduler.wake();
  return {};
}

//===----------------------------------------------------------------------===//
// Collectives
//===----------------------------------------------------------------------===//

namespace {

struct Arguments {
  Kind kind;
  const void *input;
  void *output;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction = ncclSum;
  int peer = 0;
};

} // namespace

static NcclFault describeCall(const Arguments &given, const Communicator &self, Collective &call) {
  using enum ElementType;
  // In the order of ncclDataType_t. The 8-bit floats that come next need sm_90.
  static constexpr std::array kTypes = {I8, U8, I32, U32, I64, U64, F16, F32, F64, BF16};
  int size = self.clique->members.size();
  if (static_cast<size_t>(given.type) >= kTypes.size())
    return fail(ncclInvalidArgument, "there is no type {0}", int(given.type));
  if (static_cast<unsigned>(given.reduction) >= ncclNumOps)
    return fail(ncclInvalidArgument, "there is no reduction {0}", int(given.reduction));
  if (given.peer < 0 || given.peer >= size)
    return fail(ncclInvalidArgument, "there is no rank {0} among {1}", given.peer, size);

  Kind kind = given.kind;
  uint64_t bytes = given.count * getByteWidth(kTypes[given.type]);
  bool hasInput = kind != Kind::Recv && (kind != Kind::Broadcast || given.peer == self.rank);
  call = {kind,
          given.count,
          kTypes[given.type],
          static_cast<Collective::Reduction>(given.reduction),
          given.peer,
          reinterpret_cast<uint64_t>(given.input),
          hasInput ? bytes * (kind == Kind::ReduceScatter ? size : 1) : 0,
          reinterpret_cast<uint64_t>(given.output),
          kind != Kind::Send ? bytes * (kind == Kind::AllGather ? size : 1) : 0};

  bool overlaps = std::max(call.input, call.output) <
                  std::min(call.input + call.inputBytes, call.output + call.outputBytes);
  bool isInPlace = call.input + (kind == Kind::ReduceScatter ? self.rank * bytes : 0) ==
                   call.output + (kind == Kind::AllGather ? self.rank * bytes : 0);
  if (overlaps && !isInPlace)
    return fail(ncclInvalidArgument, "the buffers of {0} overlap, and are not in place",
                call.str());
  return {};
}

static NcclFault addCall(Machine &m, Group &group, const Arguments &arguments, ncclComm_t handle,
                         cudaStream_t streamHandle) {
  std::shared_ptr<Communicator> self;
  VMESH_RETURN_IF_FAILED(findCommunicator(handle, self));
  if (getState(*self).code == ncclInProgress)
    return fail(ncclInvalidArgument, "the communicator is used before its last call has finished");
  VMESH_RETURN_IF_FAILED(self->error);
  std::shared_ptr<Stream> stream;
  VMESH_RETURN_IF_FAILED(fromDriver(m.findStream(streamHandle, stream)));
  if (stream->device != self->device)
    return fail(ncclInvalidArgument, "the stream is of device {0}, and the communicator of {1}",
                stream->device->number, self->device->number);
  Collective call;
  VMESH_RETURN_IF_FAILED(describeCall(arguments, *self, call));
  if (std::string bad = call.findBadBuffer(m.memory, self->device->number); !bad.empty())
    return {ncclInvalidArgument, bad};
  if (call.count == 0 && !call.isPointToPoint())
    return {};

  auto batch = llvm::find_if(group.batches, [&](Batch &b) { return b.communicator == self; });
  if (batch == group.batches.end())
    batch = group.batches.insert(batch, {self, stream});
  if (batch->stream != stream)
    return fail(ncclInvalidUsage, "in a group, the emulator allows a communicator one stream");
  batch->calls.push_back(call);
  return {};
}

static NcclFault call(Machine &m, const Arguments &arguments, ncclComm_t handle,
                      cudaStream_t stream) {
  return callInGroup(m, [&](Group &group) { return addCall(m, group, arguments, handle, stream); });
}

NcclFault ncclAllReduce(Machine &m, const void *input, void *output, size_t count,
                        ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return call(m, {Kind::AllReduce, input, output, count, type, op}, comm, stream);
}

NcclFault ncclReduceScatter(Machine &m, const void *input, void *output, size_t count,
                            ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                            cudaStream_t stream) {
  return call(m, {Kind::ReduceScatter, input, output, count, type, op}, comm, stream);
}

NcclFault ncclAllGather(Machine &m, const void *input, void *output, size_t count,
                        ncclDataType_t type, ncclComm_t comm, cudaStream_t stream) {
  return call(m, {Kind::AllGather, input, output, count, type}, comm, stream);
}

NcclFault ncclBroadcast(Machine &m, const void *input, void *output, size_t count,
                        ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream) {
  return call(m, {Kind::Broadcast, input, output, count, type, ncclSum, root}, comm, stream);
}

NcclFault ncclSend(Machine &m, const void *input, size_t count, ncclDataType_t type, int peer,
                   ncclComm_t comm, cudaStream_t stream) {
  return call(m, {Kind::Send, input, nullptr, count, type, ncclSum, peer}, comm, stream);
}

NcclFault ncclRecv(Machine &m, void *output, size_t count, ncclDataType_t type, int peer,
                   ncclComm_t comm, cudaStream_t stream) {
  return call(m, {Kind::Recv, nullptr, output, count, type, ncclSum, peer}, comm, stream);
}

} // namespace vmesh::emu
