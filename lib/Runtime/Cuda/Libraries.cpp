//===- Libraries.cpp - Opening NVIDIA's libraries, and filling the tables -===//

#include "vmesh/Runtime/CudaLibraries.h"

#include <dlfcn.h>

namespace vmesh::rt {
namespace {

struct LibraryFile {
  const char *name;
  const char *product;
  const char *remedy;
};

} // namespace

static LibraryFile describe(CudaLibrary library) {
  constexpr const char *kSetPath = "install it, or add its folder to LD_LIBRARY_PATH";
  if (library == CudaLibrary::Driver)
    return {"libcuda.so.1", "CUDA driver", "install NVIDIA's driver, or run on the CPU"};
  if (library == CudaLibrary::BlasLt)
    return {"libcublasLt.so." VMESH_CUDA_SYMBOL(CUBLAS_VER_MAJOR), "cuBLASLt", kSetPath};
  return {"libnccl.so.2", "NCCL", kSetPath};
}

/// A library is never closed: each has threads and exit handlers of its own.
static Result<void *> findInstalled(CudaLibrary library, const char *symbol) {
  LibraryFile file = describe(library);
  std::string problem;
  void *handle = dlopen(file.name, RTLD_NOW | RTLD_LOCAL);
  if (!handle) {
    problem = dlerror();
    // The toolkit has no driver, only a stub to link against.
    if (library != CudaLibrary::Driver)
      handle = dlopen((std::string(VMESH_CUDA_LIBRARY_DIR "/") + file.name).c_str(),
                      RTLD_NOW | RTLD_LOCAL);
  }
  if (!handle)
    return Error{std::string("no ") + file.product + " was found (" + problem + "); " +
                 file.remedy};
  if (void *function = dlsym(handle, symbol))
    return function;
  return Error{std::string(file.name) + " lacks " + symbol + "; install a newer " + file.product};
}

CudaPlatform getInstalledCudaPlatform() { return {findInstalled}; }

#define VMESH_RESOLVE(function)                                                                    \
  if (Result<void *> found = platform.resolve(library, VMESH_CUDA_SYMBOL(function)))               \
    api.function = reinterpret_cast<decltype(api.function)>(*found);                               \
  else                                                                                             \
    return found.getError();

Result<DriverApi> DriverApi::load(const CudaPlatform &platform) {
  CudaLibrary library = CudaLibrary::Driver;
  DriverApi api;
  VMESH_CUDA_DRIVER_FUNCTIONS(VMESH_RESOLVE)
  return api;
}

Result<BlasApi> BlasApi::load(const CudaPlatform &platform) {
  CudaLibrary library = CudaLibrary::BlasLt;
  BlasApi api;
  VMESH_CUBLASLT_FUNCTIONS(VMESH_RESOLVE)
  return api;
}

Result<NcclApi> NcclApi::load(const CudaPlatform &platform) {
  CudaLibrary library = CudaLibrary::Nccl;
  NcclApi api;
  VMESH_NCCL_FUNCTIONS(VMESH_RESOLVE)
  return api;
}

} // namespace vmesh::rt
