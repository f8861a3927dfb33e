//===- Solver.cpp - Factorisations and solves by cuSOLVER and cuBLAS ------===//

#include "Solver.h"

#include "../BlockKernels.h"
#include "RoutineLibrary.h"

/// Calls the function of the type T.
#define VMESH_TYPED(api, prefix, routine, ...)                                                     \
  VMESH_TRY(checkCode(std::get<std::is_same_v<T, double>>(std::pair(                               \
                          (api).prefix##S##routine, (api).prefix##D##routine))(__VA_ARGS__),       \
                      #routine))
#define VMESH_SOLVER(routine, ...)                                                                 \
  VMESH_TYPED(solver, cusolverDn, routine, handle.get(), __VA_ARGS__)
#define VMESH_BLAS(routine, ...) VMESH_TYPED(blas, cublas, routine, blasHandle.get(), __VA_ARGS__)

namespace vmesh::rt::cuda {
namespace {

/// Column-major, as the libraries see them.
template <typename T>
struct Matrices {
  explicit Matrices(const ArrayType &type)
      : batch(static_cast<int>(type.shape[0])), rows(static_cast<int>(type.shape[2])),
        columns(static_cast<int>(type.shape[1])),
        bytes(int64_t{rows} * columns * static_cast<int64_t>(sizeof(T))) {}

  T *at(void *first, int64_t index) const {
    return static_cast<T *>(first) + index * rows * columns;
  }

  int batch, rows, columns;
  int64_t bytes;
};

/// Hands out the parts of a workspace.
struct Workspace {
  template <typename T>
  auto add(int64_t count) {
    constexpr int64_t kAlignment = 256;
    int64_t offset = bytes;
    bytes += (count * static_cast<int64_t>(sizeof(T)) / kAlignment + 1) * kAlignment;
    return [offset](void *start) {
      return reinterpret_cast<T *>(static_cast<std::byte *>(start) + offset);
    };
  }

  /// Some of these functions wait for the device, or allocate.
  RoutinePlan serve(decltype(RoutinePlan::queue) queue) const {
    return {std::move(queue), bytes, /*isRecordable=*/false};
  }

  int64_t bytes = 0;
};

class Solver final : public RoutineLibrary {
public:
  Solver(Device &device, CUstream stream, bool takesBitcode)
      : device(device), stream(stream), kernels(device, stream, takesBitcode) {}

  Status open(const CudaPlatform &platform) {
    VMESH_TRY(moveInto(blas, BatchedBlasApi::load(platform)));
    VMESH_TRY(moveInto(solver, SolverApi::load(platform)));
    cusolverDnHandle_t first = nullptr;
    VMESH_CALL(solver, cusolverDnCreate, &first);
    handle = device.own(first, solver.cusolverDnDestroy);
    VMESH_CALL(solver, cusolverDnSetStream, first, stream);
    cublasHandle_t second = nullptr;
    VMESH_CALL(blas, cublasCreate, &second);
    blasHandle = device.own(second, blas.cublasDestroy);
    VMESH_CALL(blas, cublasSetStream, second, stream);
    return kernels.load();
  }

  Result<RoutinePlan> plan(const RoutineCall &call, Leeway) override {
    for (const ArrayType &tensor : call.tensors)
      if (countElements(tensor.shape) > INT32_MAX)
        return Error{"the library counts in 32 bits"};
    return call.tensors[0].element == ElementType::F64 ? planFor<double>(call)
                                                       : planFor<float>(call);
  }

private:
  template <typename T>
  Result<RoutinePlan> planFor(const RoutineCall &call) {
    Matrices<T> a(call.tensors[0]);
    if (call.name == "triangular_solve")
      return planSolve(a, Matrices<T>(call.tensors[1]), call.options[0] != 0, call.options[1] != 0);
    return call.name == "cholesky" ? planCholesky(a) : call.name == "lu" ? planLu(a) : planQr(a);
  }

  /// The libraries work in place.
  Status copy(void *target, const void *source, int64_t bytes) {
    return VMESH_DRIVER(device.api, cuMemcpyDtoDAsync, toAddress(target), toAddress(source), bytes,
                        stream);
  }

  template <typename T>
  Status list(T **addresses, void *first, const Matrices<T> &a) {
    return kernels.listBlocks(static_cast<void *>(addresses), first, a.bytes, a.batch);
  }

  template <typename T>
  Result<RoutinePlan> planCholesky(const Matrices<T> &a) {
    constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;
    int n = a.rows, room = 0;
    if (a.batch == 1)
      VMESH_SOLVER(potrf_bufferSize, kLower, n, nullptr, n, &room);
    Workspace parts;
    auto work = parts.add<T>(room);
    auto addresses = parts.add<T *>(a.batch);
    return parts.serve([=, this](void *const *buffers, void *space) -> Status {
      auto *minors = static_cast<int *>(buffers[2]);
      VMESH_TRY(copy(buffers[1], buffers[0], a.batch * a.bytes));
      if (a.batch == 1) {
        VMESH_SOLVER(potrf, kLower, n, a.at(buffers[1], 0), n, work(space), room, minors);
        return {};
      }
      VMESH_TRY(list(addresses(space), buffers[1], a));
      VMESH_SOLVER(potrfBatched, kLower, n, addresses(space), n, minors, a.batch);
      return {};
    });
  }

  template <typename T>
  Result<RoutinePlan> planLu(const Matrices<T> &a) {
    // cuBLAS's batched one is for square matrices, and is meant for small ones.
    constexpr int kMostBatched = 512;
    bool isBatched = a.batch > 1 && a.rows == a.columns && a.rows <= kMostBatched;
    int room = 0;
    if (!isBatched)
      VMESH_SOLVER(getrf_bufferSize, a.rows, a.columns, nullptr, a.rows, &room);
    Workspace parts;
    auto work = parts.add<T>(room);
    auto addresses = parts.add<T *>(a.batch);
    auto infos = parts.add<int>(a.batch);
    return parts.serve([=, this](void *const *buffers, void *space) -> Status {
      auto *pivots = static_cast<int *>(buffers[2]);
      VMESH_TRY(copy(buffers[1], buffers[0], a.batch * a.bytes));
      if (isBatched) {
        VMESH_TRY(list(addresses(space), buffers[1], a));
        VMESH_BLAS(getrfBatched, a.rows, addresses(space), a.rows, pivots, infos(space), a.batch);
      }
      for (int64_t i = 0; i < a.batch && !isBatched; ++i)
        VMESH_SOLVER(getrf, a.rows, a.columns, a.at(buffers[1], i), a.rows, work(space),
                     pivots + i * std::min(a.rows, a.columns), infos(space));
      return {};
    });
  }

  template <typename T>
  Result<RoutinePlan> planQr(const Matrices<T> &a) {
    int m = a.rows, k = std::min(a.rows, a.columns), toFactor = 0, toExpand = 0;
    VMESH_SOLVER(geqrf_bufferSize, m, a.columns, nullptr, m, &toFactor);
    VMESH_SOLVER(orgqr_bufferSize, m, k, k, nullptr, m, nullptr, &toExpand);
    int room = std::max(toFactor, toExpand);
    Workspace parts;
    auto work = parts.add<T>(room), scales = parts.add<T>(k);
    auto info = parts.add<int>(1);
    return parts.serve([=, this](void *const *buffers, void *space) -> Status {
      VMESH_TRY(copy(buffers[1], buffers[0], a.batch * a.bytes));
      for (int64_t i = 0; i < a.batch; ++i) {
        T *r = a.at(buffers[1], i), *q = static_cast<T *>(buffers[2]) + i * m * k;
        VMESH_SOLVER(geqrf, m, a.columns, r, m, scales(space), work(space), room, info(space));
        VMESH_TRY(copy(q, r, a.bytes / a.columns * k));
        VMESH_SOLVER(orgqr, m, k, k, q, m, scales(space), work(space), room, info(space));
      }
      return {};
    });
  }

  /// These are row-major, so the library solves X^T A^T = B^T, and sees the other triangle.
  template <typename T>
  Result<RoutinePlan> planSolve(const Matrices<T> &a, const Matrices<T> &x, bool isUpper,
                                bool isUnit) {
    // Its manual advises a call for each matrix once they are large.
    constexpr int kMostBatched = 512;
    static constexpr T kOne = 1;
    cublasFillMode_t triangle = isUpper ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
    cublasDiagType_t diagonal = isUnit ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    bool isBatched = a.batch > 1 && a.rows <= kMostBatched;
    Workspace parts;
    auto triangles = parts.add<T *>(a.batch), sides = parts.add<T *>(a.batch);
    return parts.serve([=, this](void *const *buffers, void *space) -> Status {
      VMESH_TRY(copy(buffers[2], buffers[1], x.batch * x.bytes));
      if (isBatched) {
        VMESH_TRY(list(triangles(space), buffers[0], a));
        VMESH_TRY(list(sides(space), buffers[2], x));
        VMESH_BLAS(trsmBatched, CUBLAS_SIDE_RIGHT, triangle, CUBLAS_OP_N, diagonal, x.rows,
                   x.columns, &kOne, triangles(space), a.rows, sides(space), x.rows, a.batch);
      }
      for (int64_t i = 0; i < a.batch && !isBatched; ++i)
        VMESH_BLAS(trsm, CUBLAS_SIDE_RIGHT, triangle, CUBLAS_OP_N, diagonal, x.rows, x.columns,
                   &kOne, a.at(buffers[0], i), a.rows, x.at(buffers[2], i), x.rows);
      return {};
    });
  }

  Device &device;
  CUstream stream;
  BlockKernels kernels;
  SolverApi solver;
  BatchedBlasApi blas;
  Owned<cusolverDnHandle_t> handle;
  Owned<cublasHandle_t> blasHandle;
};

} // namespace

OpenedLibrary openSolver(Device &device, CUstream stream, const CudaPlatform &platform) {
  auto solver = std::make_unique<Solver>(device, stream, platform.takesBitcode);
  VMESH_TRY(solver->open(platform));
  return {std::move(solver)};
}

} // namespace vmesh::rt::cuda
