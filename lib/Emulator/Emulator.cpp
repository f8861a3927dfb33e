//===- Emulator.cpp - The stand-ins, by name ------------------------------===//

#include "vmesh/Emulator/Emulator.h"

#include "Routines.h"
#include "StandIns.h"

namespace vmesh::emu {
namespace {

/// `call` has the signature of the real function.
template <auto standIn>
struct Entry;

template <typename Returned, typename... Parameters, Returned (*standIn)(Machine &, Parameters...)>
struct Entry<standIn> {
  static auto call(Parameters... operands) {
    Machine &machine = Machine::get();
    std::lock_guard lock(machine.mutex);
    Returned returned = standIn(machine, operands...);
    if constexpr (std::is_pointer_v<Returned>) {
      return returned;
    } else {
      if (returned)
        getLastFailure<decltype(returned.code)>() = returned;
      return returned.code;
    }
  }
};

} // namespace

static Result<void *> resolve(rt::CudaLibrary library, const char *symbol) {
#define VMESH_ENTRY(function)                                                                      \
  {VMESH_CUDA_SYMBOL(function), reinterpret_cast<void *>(&Entry<function>::call)},
  static const std::map<rt::CudaLibrary, llvm::StringMap<void *>> kLibraries = {
      {rt::CudaLibrary::Driver, {VMESH_CUDA_DRIVER_FUNCTIONS(VMESH_ENTRY)}},
      {rt::CudaLibrary::BlasLt, {VMESH_CUBLASLT_FUNCTIONS(VMESH_ENTRY)}},
      {rt::CudaLibrary::Nccl, {VMESH_NCCL_FUNCTIONS(VMESH_ENTRY)}}};
#undef VMESH_ENTRY
  if (auto found = kLibraries.find(library);
      found != kLibraries.end() && found->second.contains(symbol))
    return found->second.at(symbol);
  return Error{std::string("the emulator has no stand-in for ") + symbol};
}

rt::CudaPlatform getPlatform() {
  return {.resolve = resolve, .takesBitcode = true, .standIn = planRoutine};
}

void configure(const Options &options) {
  Machine &machine = Machine::get();
  std::lock_guard lock(machine.mutex);
  machine.options = options;
  machine.scheduler.patience = options.patience;
}

Counters getCounters() {
  std::lock_guard lock(Machine::get().mutex);
  return Machine::get().counters;
}

void resetCounters() {
  std::lock_guard lock(Machine::get().mutex);
  Machine::get().counters = {};
}

} // namespace vmesh::emu
