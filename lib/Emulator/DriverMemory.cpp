//===- DriverMemory.cpp - The driver's allocations and copies -------------===//

#include "StandIns.h"

namespace vmesh::emu {

static uint64_t toAddress(const void *pointer) { return reinterpret_cast<uint64_t>(pointer); }

static Fault allocate(Machine &m, bool isPinned, uint64_t bytes, uint64_t &address) {
  Device *device;
  VMESH_RETURN_IF_FAILED(m.getCurrentDevice(device));
  VMESH_RETURN_IF_FAILED(m.checkNoCapture("allocate"));
  if (bytes == 0)
    return fail(CUDA_ERROR_INVALID_VALUE, "cannot allocate 0 bytes");
  uint64_t total = m.options->bytesPerDevice;
  uint64_t left = total - std::min(total, m.memory.getBytesInUse(device->number));
  if (!isPinned && bytes > left)
    return fail(CUDA_ERROR_OUT_OF_MEMORY, "out of memory: emulated device {0} has {1} left of {2}",
                device->number, formatBytes(left), formatBytes(total));
  VMESH_RETURN_IF_FAILED(m.memory.allocate(isPinned ? kHost : device->number, bytes, address));
  ++m.counters.allocations;
  m.counters.allocatedBytes += bytes;
  return {};
}

/// The real driver first waits for the whole device.
static Fault release(Machine &m, bool isPinned, uint64_t address) {
  Device *device = nullptr;
  Fault fault = m.getCurrentDevice(device);
  if (!device || address == 0)
    return fault;
  VMESH_RETURN_IF_FAILED(m.checkNoCapture("free memory"));
  Allocation *allocation = m.memory.find(address, 1);
  if (!allocation || allocation->address != address || (allocation->owner == kHost) != isPinned)
    return fail(CUDA_ERROR_INVALID_VALUE, "{0:x} is not the start of an allocation of this kind",
                address);
  if (!isPinned)
    device = &m.devices.at(allocation->owner);
  fault = m.synchronize(*device, m.scheduler.getPending(*device));
  m.memory.release(address);
  return fault;
}

Fault cuMemAlloc(Machine &m, CUdeviceptr *pointer, size_t bytes) {
  uint64_t address = 0;
  VMESH_RETURN_IF_FAILED(allocate(m, false, bytes, address));
  *pointer = address;
  return {};
}

Fault cuMemAllocHost(Machine &m, void **pointer, size_t bytes) {
  uint64_t address = 0;
  VMESH_RETURN_IF_FAILED(allocate(m, true, bytes, address));
  *pointer = m.memory.find(address, bytes)->storage.data();
  return {};
}

Fault cuMemFree(Machine &m, CUdeviceptr pointer) { return release(m, false, pointer); }
Fault cuMemFreeHost(Machine &m, void *pointer) { return release(m, true, toAddress(pointer)); }

//===----------------------------------------------------------------------===//
// Copies
//===----------------------------------------------------------------------===//

namespace {

/// One end of a copy: memory that the driver allocated, or else pageable memory of the host.
struct End {
  uint64_t address;
  std::byte *pageable = nullptr;

  Fault locate(Memory &memory, uint64_t bytes, CUresult refusal, std::byte *&place) const {
    Allocation *allocation = pageable ? nullptr : memory.find(address, bytes);
    if (!pageable && !allocation)
      return fail(refusal, "a copy of {0} bytes at {1:x}: {2}", bytes, address,
                  memory.describeMiss(address, bytes));
    place = pageable ? pageable : allocation->translate(address);
    return {};
  }
};

} // namespace

static Fault findHostEnd(Machine &m, const void *pointer, End &end) {
  end = {toAddress(pointer)};
  if (Memory::isDeviceAddress(end.address))
    return fail(CUDA_ERROR_INVALID_VALUE, "the host's end of a copy is a device pointer");
  if (!m.memory.find(end.address, 1))
    end.pageable = static_cast<std::byte *>(const_cast<void *>(pointer));
  return {};
}

static Fault copy(Machine &m, End to, End from, uint64_t bytes, CUstream handle,
                  uint64_t Counters::*counter) {
  Device *current;
  std::shared_ptr<Stream> stream;
  VMESH_RETURN_IF_FAILED(m.getCurrentDevice(current));
  VMESH_RETURN_IF_FAILED(m.findStream(handle, stream));
  if (bytes == 0)
    return {};
  std::byte *target, *source;
  VMESH_RETURN_IF_FAILED(to.locate(m.memory, bytes, CUDA_ERROR_INVALID_VALUE, target));
  VMESH_RETURN_IF_FAILED(from.locate(m.memory, bytes, CUDA_ERROR_INVALID_VALUE, source));
  if (to.address != from.address && to.address < from.address + bytes &&
      from.address < to.address + bytes)
    return fail(CUDA_ERROR_INVALID_VALUE, "the two ends of a copy overlap");
  if (stream->end.capture && (to.pageable || from.pageable)) {
    stream->end.capture->isInvalid = true;
    return fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "cannot capture a copy of pageable memory");
  }

  // The driver has read pageable memory, or written it, by the time that it returns.
  std::shared_ptr<std::vector<std::byte>> staged;
  if (from.pageable) {
    staged = std::make_shared<std::vector<std::byte>>(source, source + bytes);
    from.pageable = staged->data();
  }
  auto isAbandoned = std::make_shared<bool>(false);
  VMESH_RETURN_IF_FAILED(m.enqueue(*stream, makeWork([=, &m, staged = staged]() -> Fault {
    std::byte *target, *source;
    VMESH_RETURN_IF_FAILED(to.locate(m.memory, bytes, CUDA_ERROR_ILLEGAL_ADDRESS, target));
    VMESH_RETURN_IF_FAILED(from.locate(m.memory, bytes, CUDA_ERROR_ILLEGAL_ADDRESS, source));
    if (!*isAbandoned)
      std::memmove(target, source, bytes);
    m.counters.*counter += bytes;
    return {};
  })));
  if (!to.pageable)
    return {};
  Fault fault = m.synchronize(*stream->device, stream->end.tasks);
  *isAbandoned = true;
  return fault;
}

Fault cuMemcpyHtoDAsync(Machine &m, CUdeviceptr to, const void *from, size_t bytes,
                        CUstream stream) {
  End host;
  VMESH_RETURN_IF_FAILED(findHostEnd(m, from, host));
  return copy(m, {to}, host, bytes, stream, &Counters::bytesToDevice);
}

Fault cuMemcpyDtoHAsync(Machine &m, void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  End host;
  VMESH_RETURN_IF_FAILED(findHostEnd(m, to, host));
  return copy(m, host, {from}, bytes, stream, &Counters::bytesToHost);
}

Fault cuMemcpyDtoDAsync(Machine &m, CUdeviceptr to, CUdeviceptr from, size_t bytes,
                        CUstream stream) {
  return copy(m, {to}, {from}, bytes, stream, &Counters::bytesOnDevices);
}

static Fault checkOwner(Machine &m, CUdeviceptr pointer, CUcontext context) {
  std::shared_ptr<Device *> device = m.contexts.find(context);
  if (!device)
    return fail(CUDA_ERROR_INVALID_CONTEXT, "the context is released or was never retained");
  Allocation *allocation = m.memory.find(pointer, 1);
  if (allocation && allocation->owner != (*device)->number)
    return fail(CUDA_ERROR_INVALID_VALUE, "{0:x} is not memory of device {1}", pointer,
                (*device)->number);
  return {};
}

Fault cuMemcpyPeerAsync(Machine &m, CUdeviceptr to, CUcontext toContext, CUdeviceptr from,
                        CUcontext fromContext, size_t bytes, CUstream stream) {
  VMESH_RETURN_IF_FAILED(checkOwner(m, to, toContext));
  VMESH_RETURN_IF_FAILED(checkOwner(m, from, fromContext));
  bool isDirect = m.peers.contains(
      {(*m.contexts.find(toContext))->number, (*m.contexts.find(fromContext))->number});
  return copy(m, {to}, {from}, bytes, stream,
              isDirect ? &Counters::bytesOnDevices : &Counters::bytesToHost);
}

} // namespace vmesh::emu
