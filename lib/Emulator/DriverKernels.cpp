//===- DriverKernels.cpp - The driver's modules and launches --------------===//
//
// Each limit is the lowest among the chips that run the project's cubins.
//
//===----------------------------------------------------------------------===//

#include "StandIns.h"

namespace vmesh::emu {

static constexpr Dim3 kMaxBlock = {1024, 1024, 64}, kMaxGrid = {0x7FFF'FFFF, 65535, 65535};
static constexpr uint64_t kMaxParameterBytes = 4096, kMaxLocalBytes = 512 << 10;
/// A kernel that wants more than the first must ask with cuFuncSetAttribute.
static constexpr uint64_t kDefaultSharedBytes = 48 << 10, kMaxSharedBytes = 99 << 10;

Fault cuModuleLoadData(Machine &m, CUmodule *module, const void *data) {
  Device *device;
  VMESH_RETURN_IF_FAILED(m.getCurrentDevice(device));
  if (!data)
    return fail(CUDA_ERROR_INVALID_VALUE, "the image is a null pointer");
  std::shared_ptr<Image> image;
  VMESH_RETURN_IF_FAILED(Image::load(data, image));
  *module = m.modules.add(Module{device, image});
  return {};
}

Fault cuModuleUnload(Machine &m, CUmodule handle) {
  std::shared_ptr<Module> module = m.modules.find(handle);
  if (!module)
    return failHandle("module");
  for (const auto &function : module->functions)
    m.functions.remove(function.second);
  m.modules.remove(handle);
  return {};
}

/// What ptxas would have refused.
static Fault checkResources(const Kernel &kernel) {
  for (auto [what, bytes, limit] :
       {std::tuple("parameters", kernel.parameterBytes, kMaxParameterBytes),
        std::tuple("static shared memory", kernel.staticSharedBytes, kDefaultSharedBytes),
        std::tuple("local memory", kernel.localBytes, kMaxLocalBytes)})
    if (bytes > limit)
      return fail(CUDA_ERROR_INVALID_PTX, "kernel '{0}' has {1} bytes of {2}, and the limit is {3}",
                  kernel.name, bytes, what, limit);
  return {};
}

Fault cuModuleGetFunction(Machine &m, CUfunction *function, CUmodule handle, const char *name) {
  std::shared_ptr<Module> module = m.modules.find(handle);
  if (!module)
    return failHandle("module");
  Kernel *kernel = module->image->findKernel(name);
  if (!kernel)
    return fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel '{0}'", name);
  VMESH_RETURN_IF_FAILED(checkResources(*kernel));
  CUfunction &known = module->functions[name];
  if (!known)
    known = m.functions.add(
        Function{module.get(), kernel, kDefaultSharedBytes - kernel->staticSharedBytes});
  *function = known;
  return {};
}

Fault cuFuncSetAttribute(Machine &m, CUfunction handle, CUfunction_attribute attribute, int value) {
  std::shared_ptr<Function> function = m.functions.find(handle);
  if (!function)
    return failHandle("function");
  if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
    return {};
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    return fail(CUDA_ERROR_NOT_SUPPORTED, "the emulator cannot set attribute {0}", int(attribute));
  if (value < 0 || value + function->kernel->staticSharedBytes > kMaxSharedBytes)
    return fail(CUDA_ERROR_INVALID_VALUE,
                "kernel '{0}' asks for more than {1} bytes of shared memory",
                function->kernel->name, kMaxSharedBytes);
  function->maxDynamicSharedBytes = value;
  return {};
}

static std::string formatDims(const Dim3 &dims) {
  return llvm::formatv("{0}x{1}x{2}", dims[0], dims[1], dims[2]);
}

static Fault checkShape(const Launch &launch, const Function &function) {
  const Kernel &kernel = *launch.kernel;
  auto refuse = [&](const std::string &what, const std::string &rule) {
    return fail(CUDA_ERROR_INVALID_VALUE, "kernel '{0}' is launched with {1}, and {2}", kernel.name,
                what, rule);
  };
  for (size_t i = 0; i < kMaxGrid.size(); ++i) {
    if (launch.grid[i] == 0 || launch.grid[i] > kMaxGrid[i])
      return refuse("a grid of " + formatDims(launch.grid),
                    "the range is 1x1x1 to " + formatDims(kMaxGrid));
    if (launch.block[i] == 0 || launch.block[i] > kMaxBlock[i])
      return refuse("a block of " + formatDims(launch.block),
                    "the range is 1x1x1 to " + formatDims(kMaxBlock));
  }
  if (getVolume(launch.block) > kernel.maxThreads)
    return refuse("a block of " + formatDims(launch.block),
                  llvm::formatv("allows {0} threads", kernel.maxThreads));
  if (kernel.requiredBlock && launch.block != kernel.requiredBlock)
    return refuse("a block of " + formatDims(launch.block),
                  "requires " + formatDims(*kernel.requiredBlock));
  if (launch.dynamicSharedBytes > function.maxDynamicSharedBytes)
    return refuse(llvm::formatv("{0} bytes of dynamic shared memory", launch.dynamicSharedBytes),
                  llvm::formatv("allows {0}", function.maxDynamicSharedBytes));
  return {};
}

/// The caller gives a pointer to each parameter, or else in `extra` a buffer of them all.
static Fault packParameters(const Kernel &kernel, void **pointers, void **extra,
                            std::vector<std::byte> &packed) {
  packed.resize(kernel.parameterBytes);
  if (pointers && !extra) {
    for (auto [i, span] : llvm::enumerate(kernel.parameters))
      std::memcpy(packed.data() + span.start, pointers[i], span.bytes);
    return {};
  }
  const std::byte *buffer = nullptr;
  size_t bytes = 0;
  for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (reinterpret_cast<uintptr_t>(extra[0]) == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT)
      buffer = static_cast<const std::byte *>(extra[1]);
    else
      bytes = *static_cast<size_t *>(extra[1]);
  }
  if (pointers || (buffer ? bytes : 0) < packed.size())
    return fail(CUDA_ERROR_INVALID_VALUE,
                "kernel '{0}' needs its {1} bytes of parameters, given in one of the two ways",
                kernel.name, packed.size());
  std::copy_n(buffer, packed.size(), packed.data());
  return {};
}

Fault cuLaunchKernel(Machine &m, CUfunction handle, unsigned gridX, unsigned gridY, unsigned gridZ,
                     unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                     CUstream streamHandle, void **parameters, void **extra) {
  Device *device;
  std::shared_ptr<Stream> stream;
  VMESH_RETURN_IF_FAILED(m.getCurrentDevice(device));
  VMESH_RETURN_IF_FAILED(m.findStream(streamHandle, stream));
  std::shared_ptr<Function> function = m.functions.find(handle);
  if (!function)
    return failHandle("function");
  Kernel &kernel = *function->kernel;
  if (function->module->device != device || stream->device != device)
    return fail(CUDA_ERROR_INVALID_HANDLE,
                "kernel '{0}' is of device {1}, its stream of device {2}, and the current context "
                "of device {3}",
                kernel.name, function->module->device->number, stream->device->number,
                device->number);

  Launch launch{
      &kernel, device->number, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes};
  VMESH_RETURN_IF_FAILED(checkShape(launch, *function));
  VMESH_RETURN_IF_FAILED(packParameters(kernel, parameters, extra, launch.parameters));
  VMESH_RETURN_IF_FAILED(function->module->image->compile(kernel));
  m.counters.launches += !stream->end.capture;
  return m.enqueue(*stream, makeWork([=, &m, launch = std::move(launch)]() -> Fault {
    VMESH_RETURN_IF_FAILED(m.strike(*device));
    if (!m.functions.find(handle))
      return fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a kernel runs after its module was unloaded");
    ++m.counters.kernels;
    return runGrid(launch, function->numRuns++, m.processor, m.memory, m.counters);
  }));
}

} // namespace vmesh::emu
