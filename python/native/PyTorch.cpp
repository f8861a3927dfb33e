//===- PyTorch.cpp - PyTorch's memory and streams on a GPU ----------------===//
//
// They come through PyTorch's stable C interface, which a rank's thread can call without the GIL.
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include <dlfcn.h>

namespace vmesh::python {
namespace {

/// As torch/csrc/inductor/aoti_torch/c/shim.h declares them. Each gives 0 on success.
struct Shim {
  int32_t (*enterDevice)(int32_t device, void **guard) = nullptr;
  int32_t (*leaveDevice)(void *guard) = nullptr;
  int32_t (*allocate)(uint64_t bytes, void **memory) = nullptr;
  int32_t (*release)(void *memory) = nullptr;
  int32_t (*getStream)(int32_t device, void **stream) = nullptr;
};

} // namespace

static Shim shim;

static bool openShim() {
  void *library = dlopen("libtorch_cuda.so", RTLD_NOW | RTLD_NOLOAD);
  auto find = [&]<typename Function>(Function &function, const char *name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    return function != nullptr;
  };
  return library && find(shim.enterDevice, "aoti_torch_create_cuda_guard") &&
         find(shim.leaveDevice, "aoti_torch_delete_cuda_guard") &&
         find(shim.allocate, "aoti_torch_cuda_caching_allocator_raw_alloc") &&
         find(shim.release, "aoti_torch_cuda_caching_allocator_raw_delete") &&
         find(shim.getStream, "aoti_torch_get_current_cuda_stream");
}

static void *allocate(int32_t device, int64_t bytes, void **handle) {
  void *guard = nullptr;
  if (shim.enterDevice(device, &guard) != 0)
    return nullptr;
  bool isGiven = shim.allocate(bytes, handle) == 0;
  shim.leaveDevice(guard);
  return isGiven ? *handle : nullptr;
}

static void *getStream(int32_t device) {
  void *stream = nullptr;
  shim.getStream(device, &stream);
  return stream;
}

const vmesh_framework *findPyTorch() {
  static constexpr vmesh_framework kPyTorch = {allocate, [](void *memory) { shim.release(memory); },
                                               getStream};
  // The GIL guards this.
  static bool isOpen = false;
  isOpen = isOpen || openShim();
  return isOpen ? &kPyTorch : nullptr;
}

} // namespace vmesh::python
