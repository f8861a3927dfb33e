//===- Device.cpp - A GPU's primary context, and its memory ---------------===//

#include "Device.h"

namespace vmesh::rt::cuda {

Status check(const DriverApi &api, CUresult result, const char *function) {
  if (result == CUDA_SUCCESS)
    return {};
  const char *text = nullptr;
  if (api.cuGetErrorString(result, &text) != CUDA_SUCCESS || !text)
    text = "unknown error";
  return Error{std::string(function) + " failed: " + text + " (CUDA error " +
               std::to_string(result) + ")"};
}

// If the push fails, so does the next call, which reports it.
Device::Scope::Scope(const Device &device)
    : api(device.api), isPushed(api.cuCtxPushCurrent(device.context) == CUDA_SUCCESS) {}

Device::Scope::~Scope() {
  CUcontext popped = nullptr;
  if (isPushed)
    api.cuCtxPopCurrent(&popped);
}

Result<std::shared_ptr<Device>> Device::open(const DriverApi &api, int ordinal,
                                             const CudaFramework &framework) {
  std::shared_ptr<Device> device(new Device(api, ordinal, framework));
  if (Status opened = device->initialize(); !opened)
    return Error{"cannot use GPU " + std::to_string(ordinal) + ": " + opened.getError().message};
  return device;
}

Status Device::initialize() {
  VMESH_TRY(VMESH_DRIVER(api, cuDeviceGet, &handle, ordinal));
  VMESH_TRY(VMESH_DRIVER(api, cuDeviceGetUuid, &uuid, handle));
  VMESH_TRY(VMESH_DRIVER(api, cuDeviceTotalMem, &totalBytes, handle));
  VMESH_TRY(VMESH_DRIVER(api, cuDevicePrimaryCtxRetain, &context, handle));
  Scope scope(*this);
  VMESH_TRY(moveInto(copyStream, createStream(0)));
  return moveInto(callerEvent, createEvent());
}

Device::~Device() {
  if (!context)
    return;
  copyStream.reset();
  callerEvent.reset();
  freeIdleBlocks();
  api.cuDevicePrimaryCtxRelease(handle);
}

Result<Owned<CUstream>> Device::createStream(int priority) {
  CUstream stream = nullptr;
  VMESH_TRY(
      VMESH_DRIVER(api, cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, priority));
  return own(stream, api.cuStreamDestroy);
}

Result<Owned<CUevent>> Device::createEvent() {
  CUevent event = nullptr;
  VMESH_TRY(VMESH_DRIVER(api, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING));
  return own(event, api.cuEventDestroy);
}

Status Device::markCaller(CUevent event) {
  void *stream = framework.getStream ? framework.getStream(ordinal) : nullptr;
  return VMESH_DRIVER(api, cuEventRecord, event, static_cast<CUstream>(stream));
}

Status Device::followCaller(CUstream stream) {
  std::lock_guard lock(mutex);
  if (framework.getStream) {
    VMESH_TRY(markCaller(callerEvent.get()));
    VMESH_TRY(VMESH_DRIVER(api, cuStreamWaitEvent, stream, callerEvent.get(), 0));
  }
  VMESH_TRY(VMESH_DRIVER(api, cuEventRecord, callerEvent.get(), nullptr));
  return VMESH_DRIVER(api, cuStreamWaitEvent, stream, callerEvent.get(), 0);
}

Status Device::connectTo(const Device &peer) {
  std::lock_guard lock(mutex);
  if (!peers.insert(peer.ordinal).second)
    return {};
  int canReach = 0;
  VMESH_TRY(VMESH_DRIVER(api, cuDeviceCanAccessPeer, &canReach, handle, peer.handle));
  CUresult result = canReach ? api.cuCtxEnablePeerAccess(peer.context, 0) : CUDA_SUCCESS;
  // Without it the driver copies through the host.
  if (result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED || result == CUDA_ERROR_TOO_MANY_PEERS)
    return {};
  return check(api, result, "cuCtxEnablePeerAccess");
}

/// Runs the copy that `queue` puts on `stream`, after the caller's work, and waits for it.
static Status copyAndWait(Device &device, CUstream stream, int64_t bytes, auto queue) {
  if (bytes == 0)
    return {};
  Device::Scope scope(device);
  VMESH_TRY(device.followCaller(stream));
  VMESH_TRY(queue(stream));
  return VMESH_DRIVER(device.api, cuStreamSynchronize, stream);
}

Status Device::write(void *device, const void *host, int64_t bytes) {
  return copyAndWait(*this, copyStream.get(), bytes, [&](CUstream stream) {
    return VMESH_DRIVER(api, cuMemcpyHtoDAsync, toAddress(device), host, bytes, stream);
  });
}

Status Device::read(void *host, const void *device, int64_t bytes) {
  return copyAndWait(*this, copyStream.get(), bytes, [&](CUstream stream) {
    return VMESH_DRIVER(api, cuMemcpyDtoHAsync, host, toAddress(device), bytes, stream);
  });
}

Status Device::copy(void *target, const void *source, int64_t bytes) {
  return copyAndWait(*this, copyStream.get(), bytes, [&](CUstream stream) {
    return VMESH_DRIVER(api, cuMemcpyDtoDAsync, toAddress(target), toAddress(source), bytes,
                        stream);
  });
}

Result<Memory> Device::allocate(int64_t bytes) {
  Result<Memory> memory = reserve(bytes);
  if (memory && isGuest())
    VMESH_TRY(copyAndWait(*this, copyStream.get(), 1, [](CUstream) { return Status(); }));
  return memory;
}

Error Device::describeShortage(size_t bytes) const {
  return {"GPU " + std::to_string(ordinal) + " is out of memory: it has " +
          formatBytes(static_cast<double>(totalBytes)) + ", and no room for " +
          formatBytes(static_cast<double>(bytes)) +
          " more; give a memory budget, shard over more GPUs, or use a smaller batch"};
}

Result<Memory> Device::reserve(int64_t bytes) {
  // The driver refuses an empty block, and aligns each to at least this.
  constexpr size_t kGranule = 256;
  size_t size = (std::max<size_t>(bytes, 1) + kGranule - 1) / kGranule * kGranule;
  if (isGuest()) {
    Memory lent = framework.allocate(ordinal, static_cast<int64_t>(size));
    return lent ? Result<Memory>(lent) : describeShortage(size);
  }
  Result<CUdeviceptr> block = takeBlock(size);
  VMESH_TRY(block);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return Memory(reinterpret_cast<std::byte *>(*block),
                [device = shared_from_this(), size](std::byte *start) {
                  std::lock_guard lock(device->blocksMutex);
                  device->idleBlocks.emplace(size, toAddress(start));
                  device->idleBytes += size;
                });
}

Result<CUdeviceptr> Device::takeBlock(size_t bytes) {
  std::lock_guard lock(blocksMutex);
  if (auto idle = idleBlocks.lower_bound({bytes, 0});
      idle != idleBlocks.end() && idle->first == bytes) {
    idleBytes -= bytes;
    return idleBlocks.extract(idle).value().second;
  }
  // Blocks of sizes that nobody asks for any more must not starve the process's other allocators.
  if (idleBytes > totalBytes / 4)
    freeIdleBlocks();
  Scope scope(*this);
  CUdeviceptr block = 0;
  CUresult result = api.cuMemAlloc(&block, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY && !idleBlocks.empty()) {
    freeIdleBlocks();
    result = api.cuMemAlloc(&block, bytes);
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    return describeShortage(bytes);
  VMESH_TRY(check(api, result, "cuMemAlloc"));
  return block;
}

void Device::freeIdleBlocks() {
  Scope scope(*this);
  for (auto [bytes, block] : idleBlocks)
    api.cuMemFree(block);
  idleBlocks.clear();
  idleBytes = 0;
}

} // namespace vmesh::rt::cuda
