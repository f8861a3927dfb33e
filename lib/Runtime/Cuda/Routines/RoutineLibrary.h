//===- RoutineLibrary.h - One of NVIDIA's libraries, as one rank uses it --===//

#pragma once

#include "../Device.h"

namespace vmesh::rt::cuda {

struct Leeway {
  bool allowsTf32 = false, allowsAnyOrder = false;
};

/// The device's context is current in every call. A plan must not outlive its library.
class RoutineLibrary {
public:
  virtual ~RoutineLibrary() = default;
  /// The error says why the library does not take the call.
  virtual Result<RoutinePlan> plan(const RoutineCall &call, Leeway leeway) = 0;
};

using OpenedLibrary = Result<std::unique_ptr<RoutineLibrary>>;
OpenedLibrary openDnn(Device &device, CUstream stream, const CudaPlatform &platform);
OpenedLibrary openFft(Device &device, CUstream stream, const CudaPlatform &platform);
OpenedLibrary openSolver(Device &device, CUstream stream, const CudaPlatform &platform);

/// For a library whose statuses are numbers, with 0 for success.
inline Status checkCode(int code, const char *function) {
  if (code == 0)
    return {};
  return Error{std::string(function) + " gave the status " + std::to_string(code)};
}
#define VMESH_CALL(api, function, ...) VMESH_TRY(checkCode((api).function(__VA_ARGS__), #function))

} // namespace vmesh::rt::cuda
