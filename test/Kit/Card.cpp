//===- Card.cpp - What the first GPU can do without vmesh -----------------===//

#include "Card.h"

#include "Backend.h"
#include "Timing.h"
#include "vmesh/Runtime/CudaLibraries.h"

#include <array>
#include <bit>

namespace vmesh::kit {
namespace {

/// Keeps the first failure of a list of calls, skips the calls after it, and undoes what was done.
class Steps {
public:
  explicit Steps(const rt::DriverApi &driver) : driver(driver) {}
  Steps(const Steps &) = delete;
  ~Steps() {
    for (; !undo.empty(); undo.pop_back())
      undo.back()();
  }

  template <typename Function, typename... Arguments>
  bool call(Function function, Arguments... arguments) {
    if (status)
      check(function(arguments...));
    return static_cast<bool>(status);
  }

  /// For a function that gives its result through its first parameter.
  template <typename Code, typename T, typename... Parameters>
  T make(Code (*create)(T *, Parameters...), auto destroy,
         std::type_identity_t<Parameters>... arguments) {
    T made{};
    if (call(create, &made, arguments...))
      undo.emplace_back([=] { destroy(made); });
    return made;
  }

  Status status;

private:
  void check(CUresult result) {
    const char *text = nullptr;
    if (result == CUDA_SUCCESS)
      return;
    driver.cuGetErrorString(result, &text);
    status = Error{std::string("the CUDA driver failed: ") + (text ? text : "unknown error")};
  }

  void check(cublasStatus_t result) {
    if (result != CUBLAS_STATUS_SUCCESS)
      status = Error{"cuBLASLt failed with status " + std::to_string(result)};
  }

  const rt::DriverApi &driver;
  std::vector<std::function<void()>> undo;
};

class CudaCard : public Card {
public:
  explicit CudaCard(const rt::DriverApi &loaded) : driver(loaded) {}

  /// Holding the context also spares each world the time of making it again.
  Status start() {
    CUcontext context = nullptr;
    held.call(driver.cuInit, 0U);
    held.call(driver.cuDeviceGetCount, &gpus);
    held.call(driver.cuDeviceGet, &device, 0);
    held.call(driver.cuDevicePrimaryCtxRetain, &context, device);
    held.call(driver.cuCtxPushCurrent, context);
    stream = held.make(driver.cuStreamCreateWithPriority, driver.cuStreamDestroy,
                       CU_STREAM_NON_BLOCKING, 0);
    return held.status;
  }

  int countGpus() const override { return gpus; }

  std::string getName() const override {
    std::array<char, 128> name{"an unnamed GPU"};
    if (auto *get = find<decltype(cuDeviceGetName)>("cuDeviceGetName"))
      get(name.data(), name.size() - 1, device);
    return name.data();
  }

  double getRatedBandwidth() const override {
    int kilohertz = 0, bits = 0;
    if (auto *get = find<decltype(cuDeviceGetAttribute)>("cuDeviceGetAttribute")) {
      get(&kilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, device);
      get(&bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, device);
    }
    // Data moves on both edges of the clock.
    return 2 * (kilohertz * 1e3) * (bits / 8.0);
  }

  Result<double> timeCopy(int64_t bytes) override {
    Steps steps(driver);
    size_t half = bytes / 2;
    CUdeviceptr from = upload(steps, ElementType::F32, half);
    CUdeviceptr to = steps.make(driver.cuMemAlloc, driver.cuMemFree, half);
    return time(steps, [&] { steps.call(driver.cuMemcpyDtoDAsync, to, from, half, stream); });
  }

  Result<double> timeProduct(const Product &product) override {
    Result<rt::BlasApi> blas = rt::BlasApi::load(getPlatform());
    if (!blas)
      return blas.getError();
    Steps steps(driver);
    auto makeMatrix = [&](int64_t rows, int64_t columns) {
      cudaDataType type = product.element == ElementType::F16 ? CUDA_R_16F : CUDA_R_32F;
      CUdeviceptr data =
          upload(steps, product.element, rows * columns * getByteWidth(product.element));
      return std::pair(std::bit_cast<void *>(data),
                       steps.make(blas->cublasLtMatrixLayoutCreate,
                                  blas->cublasLtMatrixLayoutDestroy, type, columns, rows, columns));
    };
    // The library's matrices are column-major, so it makes the transpose from the transposes.
    auto [a, aLayout] = makeMatrix(product.depth, product.columns);
    auto [b, bLayout] = makeMatrix(product.rows, product.depth);
    auto [c, cLayout] = makeMatrix(product.rows, product.columns);
    constexpr uint64_t kWorkspaceBytes = 32 << 20;
    auto *workspace =
        std::bit_cast<void *>(steps.make(driver.cuMemAlloc, driver.cuMemFree, kWorkspaceBytes));
    auto handle = steps.make(blas->cublasLtCreate, blas->cublasLtDestroy);
    auto operation = steps.make(blas->cublasLtMatmulDescCreate, blas->cublasLtMatmulDescDestroy,
                                CUBLAS_COMPUTE_32F, CUDA_R_32F);
    auto preference =
        steps.make(blas->cublasLtMatmulPreferenceCreate, blas->cublasLtMatmulPreferenceDestroy);
    uint64_t limit = kWorkspaceBytes;
    steps.call(blas->cublasLtMatmulPreferenceSetAttribute, preference,
               CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &limit, sizeof limit);
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    steps.call(blas->cublasLtMatmulAlgoGetHeuristic, handle, operation, aLayout, bLayout, cLayout,
               cLayout, preference, 1, &best, &found);
    float one = 1, zero = 0;
    return time(steps, [&] {
      steps.call(blas->cublasLtMatmul, handle, operation, &one, a, aLayout, b, bLayout, &zero, c,
                 cLayout, c, cLayout, found ? &best.algo : nullptr, workspace, limit, stream);
    });
  }

private:
  /// For what the runtime itself has no use for, and the emulator may lack.
  template <typename Function>
  static Function *find(const char *symbol) {
    Result<void *> found = getPlatform().resolve(rt::CudaLibrary::Driver, symbol);
    return found ? reinterpret_cast<Function *>(*found) : nullptr;
  }

  /// A card is faster on zeros, so the yardsticks get data like the workloads'.
  CUdeviceptr upload(Steps &steps, ElementType element, size_t bytes) {
    Bytes values = makeUpArray(element, bytes, 0);
    CUdeviceptr data = steps.make(driver.cuMemAlloc, driver.cuMemFree, bytes);
    steps.call(driver.cuMemcpyHtoDAsync, data, values.data(), bytes, stream);
    steps.call(driver.cuStreamSynchronize, stream);
    return data;
  }

  Result<double> time(Steps &steps, const std::function<void()> &enqueue) {
    return timeCalls([&] {
      enqueue();
      steps.call(driver.cuStreamSynchronize, stream);
      return steps.status;
    });
  }

  rt::DriverApi driver;
  Steps held{driver};
  int gpus = 0;
  CUdevice device = 0;
  CUstream stream = nullptr;
};

} // namespace

Result<std::unique_ptr<Card>> Card::open() {
  Result<rt::DriverApi> driver = rt::DriverApi::load(getPlatform());
  if (!driver)
    return driver.getError();
  auto card = std::make_unique<CudaCard>(*driver);
  if (Status started = card->start(); !started)
    return started.getError();
  return std::unique_ptr<Card>(std::move(card));
}

} // namespace vmesh::kit
