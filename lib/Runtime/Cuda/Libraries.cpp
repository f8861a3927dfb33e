//===- Libraries.cpp - Opening NVIDIA's libraries -------------------------===//

#include "vmesh/Base/SitePackages.h"
#include "vmesh/Runtime/CudaLibraries.h"

#include <dlfcn.h>

namespace vmesh::rt {
namespace {

struct LibraryFile {
  std::string name, product;
  /// Its folder among pip's packages.
  std::string package = "cu13";
};

} // namespace

static LibraryFile describe(CudaLibrary library) {
  static_assert(CUDA_VERSION / 1000 == 13, "these are the names in CUDA 13");
  switch (library) {
  case CudaLibrary::Driver:
    return {"libcuda.so.1", "CUDA driver"};
  case CudaLibrary::Runtime:
    return {"libcudart.so.13", "CUDA runtime"};
  case CudaLibrary::BlasLt:
    return {"libcublasLt.so.13", "cuBLASLt"};
  case CudaLibrary::Blas:
    return {"libcublas.so.13", "cuBLAS"};
  case CudaLibrary::Dnn:
    return {"libcudnn.so.9", "cuDNN", "cudnn"};
  case CudaLibrary::Fft:
    return {"libcufft.so.12", "cuFFT"};
  case CudaLibrary::Solver:
    return {"libcusolver.so.12", "cuSOLVER"};
  case CudaLibrary::Nccl:
    break;
  }
  return {"libnccl.so.2", "NCCL", "nccl"};
}

/// A library is never closed: each has threads and exit handlers of its own. One that the process
/// has already, as PyTorch's, is found first.
static Result<void *> open(CudaLibrary library) {
  LibraryFile file = describe(library);
  if (void *handle = dlopen(file.name.c_str(), RTLD_NOW | RTLD_LOCAL))
    return handle;
  std::string missing = "no " + file.product + " was found (" + dlerror() + "); ";
  // The toolkit has no driver, only a stub to link against.
  if (library == CudaLibrary::Driver)
    return Error{missing + "install NVIDIA's driver for CUDA 13, or run on the CPU"};
  std::vector<std::string> folders = listNvidiaPackages();
  for (std::string &folder : folders)
    folder += "/" + file.package + "/lib";
  folders.emplace_back(VMESH_CUDA_LIBRARY_DIR);
  for (const std::string &folder : folders)
    if (void *handle = dlopen((folder + "/" + file.name).c_str(), RTLD_NOW | RTLD_LOCAL))
      return handle;
  return Error{missing + "run 'pip install vmesh[cuda]', or add its folder to LD_LIBRARY_PATH"};
}

static Result<void *> findInstalled(CudaLibrary library, const char *symbol) {
  Result<void *> handle = open(library);
  if (!handle)
    return handle;
  if (void *function = dlsym(*handle, symbol))
    return function;
  LibraryFile file = describe(library);
  return Error{file.name + " lacks " + symbol + "; install a newer " + file.product};
}

CudaPlatform getInstalledCudaPlatform() { return {findInstalled}; }

} // namespace vmesh::rt
