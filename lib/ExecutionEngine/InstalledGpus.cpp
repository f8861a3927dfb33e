//===- InstalledGpus.cpp - The GPUs that code compiled here will run on ---===//
//
// The four functions that this needs take only integers, so it does without the driver's header.
//
//===----------------------------------------------------------------------===//

#include "vmesh/ExecutionEngine/InstalledGpus.h"

#include "vmesh/Runtime/CudaPlatform.h"

#include <set>

namespace vmesh {

/// Whether the driver has the function, and it succeeds.
template <typename... Arguments>
static bool callDriver(const char *name, Arguments... arguments) {
  Result<void *> function = rt::getInstalledCudaPlatform().resolve(rt::CudaLibrary::Driver, name);
  return function && reinterpret_cast<int (*)(Arguments...)>(*function)(arguments...) == 0;
}

std::vector<std::string> listInstalledCudaArchitectures() {
  constexpr int kCapabilityMajor = 75, kCapabilityMinor = 76;
  int count = 0;
  if (!callDriver("cuInit", 0U) || !callDriver("cuDeviceGetCount", &count))
    return {};
  std::set<std::string> names;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0, major = 0, minor = 0;
    if (callDriver("cuDeviceGet", &device, ordinal) &&
        callDriver("cuDeviceGetAttribute", &major, kCapabilityMajor, device) &&
        callDriver("cuDeviceGetAttribute", &minor, kCapabilityMinor, device))
      names.insert("sm_" + std::to_string(major * 10 + minor));
  }
  return {names.begin(), names.end()};
}

} // namespace vmesh
