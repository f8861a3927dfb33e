//===- Fft.cpp - Fourier transforms by cuFFT ------------------------------===//

#include "Fft.h"

#include "RoutineLibrary.h"

namespace vmesh::rt::cuda {
namespace {

class Fft final : public RoutineLibrary {
public:
  Fft(Device &device, CUstream stream, const FftApi &api)
      : device(device), stream(stream), api(api) {}

  /// Out of place, only a transform into real numbers would overwrite its input.
  Result<RoutinePlan> plan(const RoutineCall &call, Leeway) override {
    cufftHandle handle = 0;
    VMESH_CALL(api, cufftCreate, &handle);
    std::shared_ptr<void> owner(nullptr, [this, handle](void *) {
      Device::Scope scope(device);
      api.cufftDestroy(handle);
    });
    const ArrayType &input = call.tensors[0];
    bool isDouble = input.element == ElementType::F64;
    cudaDataType pairs = isDouble ? CUDA_C_64F : CUDA_C_32F;
    cudaDataType given = input.shape.size() == 3 ? pairs : isDouble ? CUDA_R_64F : CUDA_R_32F;
    long long length = input.shape[1];
    size_t bytes = 0;
    VMESH_CALL(api, cufftSetAutoAllocation, handle, 0);
    // With no layout given, the lines follow each other.
    VMESH_CALL(api, cufftXtMakePlanMany, handle, 1, &length, nullptr, 1, 1, given, nullptr, 1, 1,
               pairs, input.shape[0], &bytes, pairs);
    VMESH_CALL(api, cufftSetStream, handle, stream);
    int direction = call.options[0] != 0 ? CUFFT_INVERSE : CUFFT_FORWARD;
    auto queue = [=, this, owner = owner](void *const *buffers, void *workspace) -> Status {
      if (bytes > 0)
        VMESH_CALL(api, cufftSetWorkArea, handle, workspace);
      VMESH_CALL(api, cufftXtExec, handle, buffers[0], buffers[1], direction);
      return {};
    };
    return RoutinePlan{queue, static_cast<int64_t>(bytes)};
  }

private:
  Device &device;
  CUstream stream;
  FftApi api;
};

} // namespace

OpenedLibrary openFft(Device &device, CUstream stream, const CudaPlatform &platform) {
  Result<FftApi> api = FftApi::load(platform);
  VMESH_TRY(api);
  return {std::make_unique<Fft>(device, stream, *api)};
}

} // namespace vmesh::rt::cuda
