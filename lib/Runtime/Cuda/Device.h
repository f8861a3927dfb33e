//===- Device.h - A GPU's primary context, and its memory -----------------===//

#pragma once

#include "vmesh/Runtime/CudaLibraries.h"
#include "vmesh/Runtime/CudaWorld.h"

#include <bit>
#include <mutex>
#include <set>

/// Returns the error of a Status or a Result, if it has one.
#define VMESH_TRY(expression)                                                                      \
  do {                                                                                             \
    if (const auto &tried = (expression); !tried)                                                  \
      return tried.getError();                                                                     \
  } while (false)

/// Calls a function of the driver, and gives a Status.
#define VMESH_DRIVER(api, function, ...) check(api, (api).function(__VA_ARGS__), #function)

namespace vmesh::rt::cuda {

Status check(const DriverApi &api, CUresult result, const char *function);

template <typename T>
Status moveInto(T &target, Result<T> result) {
  VMESH_TRY(result);
  target = std::move(*result);
  return {};
}

inline CUdeviceptr toAddress(const void *pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

/// The largest power of two, up to the power of two `limit`, that divides `number`.
inline uint64_t findAlignment(uint64_t number, uint64_t limit) {
  return uint64_t{1} << std::countr_zero(number | limit);
}

/// A handle of one of the libraries, with the function that destroys it.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

/// Any thread may use it. The context is the one that the CUDA runtime API, and so PyTorch, uses.
class Device : public std::enable_shared_from_this<Device> {
public:
  static Result<std::shared_ptr<Device>> open(const DriverApi &api, int ordinal,
                                              const CudaFramework &framework);
  Device(const Device &) = delete;
  ~Device();

  /// Makes the context current, and then puts back the thread's own.
  class Scope {
  public:
    explicit Scope(const Device &device);
    Scope(const Scope &) = delete;
    ~Scope();

  private:
    const DriverApi &api;
    bool isPushed;
  };

  int getOrdinal() const { return ordinal; }
  CUcontext getContext() const { return context; }
  const CUuuid &getUuid() const { return uuid; }
  int64_t getTotalBytes() const { return static_cast<int64_t>(totalBytes); }

  bool isGuest() const { return static_cast<bool>(framework.allocate); }

  /// A block that is let go may be given out again at once, so nothing of ours may still be using
  /// it. Work that uses it must follow the caller's.
  Result<Memory> reserve(int64_t bytes);
  /// The same, but any stream may use it.
  Result<Memory> allocate(int64_t bytes);
  /// These wait for the copy, and for no rank's kernels.
  Status write(void *device, const void *host, int64_t bytes);
  Status read(void *host, const void *device, int64_t bytes);
  Status copy(void *target, const void *source, int64_t bytes);

  /// The rest need the context to be current.
  Result<Owned<CUstream>> createStream(int priority);
  Result<Owned<CUevent>> createEvent();
  /// Records what the calling thread has queued on the framework's stream, or on the default one.
  Status markCaller(CUevent event);
  /// Orders `stream` after that, and after the work on the default stream.
  Status followCaller(CUstream stream);
  /// Lets this device read another's memory directly, if the two can.
  Status connectTo(const Device &peer);

  /// The device must outlive the result.
  template <typename Handle, typename Outcome>
  Owned<Handle> own(Handle handle, Outcome (*destroy)(Handle)) const {
    return {handle, [this, destroy](Handle owned) {
              Scope scope(*this);
              destroy(owned);
            }};
  }

  const DriverApi api;

private:
  Device(const DriverApi &api, int ordinal, CudaFramework framework)
      : api(api), ordinal(ordinal), framework(std::move(framework)) {}
  Error describeShortage(size_t bytes) const;
  Status initialize();
  Result<CUdeviceptr> takeBlock(size_t bytes);
  void freeIdleBlocks();

  int ordinal;
  CudaFramework framework;
  CUdevice handle = 0;
  CUcontext context = nullptr;
  CUuuid uuid{};
  size_t totalBytes = 0;
  Owned<CUstream> copyStream;
  std::mutex mutex;
  Owned<CUevent> callerEvent;
  std::set<int> peers;

  std::mutex blocksMutex;
  /// By size and then address, so that a repeated call gets the same addresses, and its graph.
  std::set<std::pair<size_t, CUdeviceptr>> idleBlocks;
  size_t idleBytes = 0;
};

} // namespace vmesh::rt::cuda
