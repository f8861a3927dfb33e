//===- Module.h - Kernels that are loaded on a device ---------------------===//

#pragma once

#include "Device.h"
#include "vmesh/Runtime/CudaAbi.h"

#include <map>

namespace vmesh::rt::cuda {

class Module {
public:
  static Result<Module> load(Device &device, const void *image);

  /// The driver may put off loading a kernel until this, or its first launch, asks for it.
  Status loadKernel(std::string_view name);
  Status launch(std::string_view name, const LaunchHeader &shape, const uint64_t *parameters,
                CUstream stream);

private:
  struct Kernel {
    CUfunction function = nullptr;
    int64_t allowedSharedBytes = 0;
  };
  Result<Kernel *> findKernel(std::string_view name);

  const DriverApi *api = nullptr;
  Owned<CUmodule> handle;
  std::map<std::string, Kernel, std::less<>> kernels;
};

} // namespace vmesh::rt::cuda
