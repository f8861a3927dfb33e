//===- DriverDevices.cpp - The driver's devices and contexts --------------===//

#include "StandIns.h"

namespace vmesh::emu {

/// Calls `set` with the variable's value, if it has one.
static Fault readVariable(const char *name, uint64_t limit,
                          llvm::function_ref<void(uint64_t)> set) {
  llvm::StringRef text = std::getenv(name);
  if (text.empty())
    return {};
  uint64_t value;
  if (text.getAsInteger(10, value) || value > limit)
    return fail(CUDA_ERROR_INVALID_VALUE, "{0} is '{1}', and must be a whole number up to {2}",
                name, text, limit);
  set(value);
  return {};
}

static Fault readEnvironment(Options &options) {
  constexpr uint64_t kMaxDevices = 65536, kMaxNumber = 1 << 30;
  VMESH_RETURN_IF_FAILED(readVariable("VMESH_EMULATED_DEVICES", kMaxDevices,
                                      [&](uint64_t n) { options.numDevices = n; }));
  VMESH_RETURN_IF_FAILED(readVariable("VMESH_EMULATED_MEMORY_MIB", kMaxNumber,
                                      [&](uint64_t n) { options.bytesPerDevice = n << 20; }));
  VMESH_RETURN_IF_FAILED(readVariable("VMESH_EMULATED_PATIENCE_S", kMaxNumber, [&](uint64_t n) {
    options.patience = std::chrono::seconds(n);
  }));
  return readVariable("VMESH_EMULATED_FAILING_DEVICE", kMaxDevices,
                      [&](uint64_t n) { options.failingDevice = n; });
}

Fault cuInit(Machine &m, unsigned flags) {
  if (!m.options) {
    Options options;
    VMESH_RETURN_IF_FAILED(readEnvironment(options));
    m.options = options;
    m.scheduler.patience = options.patience;
  }
  if (flags != 0)
    return fail(CUDA_ERROR_INVALID_VALUE, "the flags of cuInit must be 0");
  if (m.options->numDevices == 0)
    return fail(CUDA_ERROR_NO_DEVICE, "the emulator was told to have no device");
  m.isInitialized = true;
  return {};
}

Fault cuDriverGetVersion(Machine &m, int *version) {
  *version = m.options && m.options->driverVersion ? m.options->driverVersion : CUDA_VERSION;
  return {};
}

Fault cuGetErrorString(Machine &, CUresult code, const char **text) {
  *text = explain(code);
  return {};
}

static Fault checkDevice(Machine &m, int number) {
  if (!m.isInitialized)
    return fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
  if (number < 0 || number >= m.options->numDevices)
    return fail(CUDA_ERROR_INVALID_DEVICE, "there is no device {0} among the {1} that are emulated",
                number, m.options->numDevices);
  return {};
}

Fault cuDeviceGetCount(Machine &m, int *count) {
  VMESH_RETURN_IF_FAILED(checkDevice(m, 0));
  *count = m.options->numDevices;
  return {};
}

Fault cuDeviceGet(Machine &m, CUdevice *device, int number) {
  *device = number;
  return checkDevice(m, number);
}

Fault cuDeviceGetUuid(Machine &m, CUuuid *uuid, CUdevice device) {
  *uuid = {};
  std::snprintf(uuid->bytes, sizeof uuid->bytes, "emulated-%hu", static_cast<uint16_t>(device));
  return checkDevice(m, device);
}

Fault cuDeviceTotalMem(Machine &m, size_t *bytes, CUdevice device) {
  VMESH_RETURN_IF_FAILED(checkDevice(m, device));
  *bytes = m.options->bytesPerDevice;
  return {};
}

Fault cuDeviceCanAccessPeer(Machine &m, int *canReach, CUdevice device, CUdevice peer) {
  *canReach = device != peer;
  return checkDevice(m, std::max(device, peer));
}

Fault cuCtxEnablePeerAccess(Machine &m, CUcontext context, unsigned) {
  Device *device;
  VMESH_RETURN_IF_FAILED(m.getCurrentDevice(device));
  std::shared_ptr<Device *> peer = m.contexts.find(context);
  if (!peer)
    return failHandle("context");
  if (!m.peers.emplace(device->number, (*peer)->number).second)
    return fail(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, "the peer is already enabled");
  return {};
}

Fault cuDevicePrimaryCtxRetain(Machine &m, CUcontext *context, CUdevice number) {
  VMESH_RETURN_IF_FAILED(checkDevice(m, number));
  Device &device = m.devices.try_emplace(number, Device{number}).first->second;
  if (device.retains++ == 0) {
    device.fault = {};
    m.primaryContexts[number] = m.contexts.add(&device);
    m.nullStreams[number] = std::make_shared<Stream>(Stream{&device});
  }
  *context = m.primaryContexts[number];
  return {};
}

/// The last release destroys all that the context holds.
Fault cuDevicePrimaryCtxRelease(Machine &m, CUdevice number) {
  auto found = m.devices.find(number);
  if (found == m.devices.end() || found->second.retains == 0)
    return fail(CUDA_ERROR_INVALID_CONTEXT, "the context of device {0} is not retained", number);
  Device &device = found->second;
  if (--device.retains > 0)
    return {};
  auto isOnDevice = [&](const auto &object) { return object.device == &device; };
  m.scheduler.dropPending(device);
  std::erase_if(m.captures, [&](const auto &capture) { return isOnDevice(*capture->streams[0]); });
  m.streams.removeIf(isOnDevice);
  m.events.removeIf(isOnDevice);
  m.functions.removeIf([&](const Function &function) { return isOnDevice(*function.module); });
  m.modules.removeIf(isOnDevice);
  m.memory.releaseAll(number);
  std::erase_if(m.peers, [&](auto pair) { return pair.first == number || pair.second == number; });
  m.contexts.remove(m.primaryContexts[number]);
  return {};
}

Fault cuCtxPushCurrent(Machine &m, CUcontext context) {
  if (!m.contexts.find(context))
    return fail(CUDA_ERROR_INVALID_CONTEXT, "the context is released or was never retained");
  getContextStack().push_back(context);
  return {};
}

Fault cuCtxPopCurrent(Machine &, CUcontext *context) {
  if (getContextStack().empty())
    return fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
  if (context)
    *context = getContextStack().back();
  getContextStack().pop_back();
  return {};
}

} // namespace vmesh::emu
