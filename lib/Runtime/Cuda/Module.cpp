//===- Module.cpp - Kernels that are loaded on a device -------------------===//

#include "Module.h"

#include <algorithm>

namespace vmesh::rt::cuda {

Result<Module> Module::load(Device &device, const void *image) {
  CUmodule loaded = nullptr;
  CUresult result = device.api.cuModuleLoadData(&loaded, image);
  if (Status status = check(device.api, result, "cuModuleLoadData"); !status) {
    const char *remedy = result == CUDA_ERROR_NO_BINARY_FOR_GPU ? "; the GPU is too old for it"
                         : result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION ? "; install a newer driver"
                                                                        : "";
    return Error{"cannot load code on GPU " + std::to_string(device.getOrdinal()) + ": " +
                 status.getError().message + remedy};
  }
  Module module;
  module.api = &device.api;
  module.handle = device.own(loaded, device.api.cuModuleUnload);
  return module;
}

Result<Module::Kernel *> Module::findKernel(std::string_view name) {
  if (auto known = kernels.find(name); known != kernels.end())
    return &known->second;
  std::string text(name);
  Kernel kernel;
  if (Status found =
          VMESH_DRIVER(*api, cuModuleGetFunction, &kernel.function, handle.get(), text.c_str());
      !found)
    return Error{"cannot load the kernel '" + text + "': " + found.getError().message};
  return &kernels.emplace(std::move(text), kernel).first->second;
}

Status Module::loadKernel(std::string_view name) {
  VMESH_TRY(findKernel(name));
  return {};
}

Status Module::launch(std::string_view name, const LaunchHeader &shape, const uint64_t *parameters,
                      CUstream stream) {
  // The driver knows the limits, but takes 32 bits.
  if (std::max({shape.gridX, shape.gridY, shape.gridZ, shape.blockX, shape.blockY, shape.blockZ,
                shape.sharedBytes}) > INT32_MAX)
    return Error{"the launch of '" + std::string(name) + "' is too large for any GPU"};
  Result<Kernel *> found = findKernel(name);
  VMESH_TRY(found);
  Kernel &kernel = **found;
  // Past 48 KiB, static memory included, a kernel has to ask.
  if (shape.sharedBytes > kernel.allowedSharedBytes) {
    VMESH_TRY(VMESH_DRIVER(*api, cuFuncSetAttribute, kernel.function,
                           CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shape.sharedBytes));
    kernel.allowedSharedBytes = shape.sharedBytes;
  }
  std::vector<void *> slots(shape.numParameters);
  for (size_t i = 0; i < slots.size(); ++i)
    slots[i] = const_cast<uint64_t *>(parameters + i);
  return VMESH_DRIVER(*api, cuLaunchKernel, kernel.function, shape.gridX, shape.gridY, shape.gridZ,
                      shape.blockX, shape.blockY, shape.blockZ, shape.sharedBytes, stream,
                      slots.data(), nullptr);
}

} // namespace vmesh::rt::cuda
