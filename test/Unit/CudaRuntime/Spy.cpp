//===- Spy.cpp - The emulated libraries, with a record of what is asked of them -===//

#include "Spy.h"

#include "vmesh/Emulator/Emulator.h"
#include "vmesh/Runtime/CudaLibraries.h"

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

namespace vmesh::test {

struct Spy::State {
  rt::CudaPlatform emulated;
  std::mutex mutex;
  std::map<std::string, int64_t> counts;
  std::map<std::string, int> faults;
  std::set<rt::CudaLibrary> removed;
};

static Spy::State *living = nullptr;
static thread_local std::vector<std::string> callsOfThread;

/// The code with which the call must fail, if it must.
static std::optional<int> noteCall(const char *function) {
  callsOfThread.emplace_back(function);
  std::lock_guard lock(living->mutex);
  ++living->counts[function];
  auto fault = living->faults.extract(function);
  return fault ? std::optional(fault.mapped()) : std::nullopt;
}

namespace {

/// `Tag` tells apart functions of one type.
template <typename Tag, typename Pointer>
struct Interceptor;

template <typename Tag, typename Outcome, typename... Arguments>
struct Interceptor<Tag, Outcome (*)(Arguments...)> {
  static inline std::atomic<void *> target;
  static inline std::atomic<const char *> name;

  static void *wrap(void *function, const char *functionName) {
    target = function;
    name = functionName;
    return reinterpret_cast<void *>(&call);
  }

  static Outcome call(Arguments... arguments) {
    [[maybe_unused]] std::optional<int> fault = noteCall(name);
    if constexpr (std::is_enum_v<Outcome>)
      if (fault)
        return static_cast<Outcome>(*fault);
    return reinterpret_cast<Outcome (*)(Arguments...)>(target.load())(arguments...);
  }
};

} // namespace

static Result<void *> resolve(rt::CudaLibrary library, const char *symbol) {
  if (living->removed.contains(library))
    return Error{"the library is not installed"};
  Result<void *> found = living->emulated.resolve(library, symbol);
  if (!found)
    return found;
#define INTERCEPT(function)                                                                        \
  if (std::string_view(symbol) == VMESH_CUDA_SYMBOL(function))                                     \
    return Interceptor<decltype([] {}), decltype(&::function)>::wrap(*found, #function);
  VMESH_CUDA_DRIVER_FUNCTIONS(INTERCEPT)
  VMESH_CUBLASLT_FUNCTIONS(INTERCEPT)
  VMESH_NCCL_FUNCTIONS(INTERCEPT)
  return found;
}

Spy::Spy(int numDevices, int64_t bytesPerDevice) : state(std::make_unique<State>()) {
  living = state.get();
  emu::configure(
      {.numDevices = numDevices, .bytesPerDevice = static_cast<uint64_t>(bytesPerDevice)});
  state->emulated = emu::getPlatform();
}

Spy::~Spy() {
  living = nullptr;
  emu::configure({});
}

rt::CudaOptions Spy::getOptions(rt::CudaComm comm) const {
  return {.platform = {resolve, /*takesBitcode=*/true}, .comm = comm};
}

int64_t Spy::count(const std::string &function) const {
  std::lock_guard lock(state->mutex);
  return state->counts[function];
}

void Spy::resetCounts() {
  std::lock_guard lock(state->mutex);
  state->counts.clear();
}

std::vector<std::string> Spy::takeCalls() { return std::exchange(callsOfThread, {}); }

void Spy::failOnce(const std::string &function, int code) {
  std::lock_guard lock(state->mutex);
  state->faults[function] = code;
}

void Spy::remove(rt::CudaLibrary library) { state->removed.insert(library); }

} // namespace vmesh::test
