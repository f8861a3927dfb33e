//===- Matmuls.cpp - Matrix products by cuBLASLt --------------------------===//

#include "Matmuls.h"

#define VMESH_BLAS(function, ...) VMESH_TRY(check(api.function(__VA_ARGS__), #function))

namespace vmesh::rt::cuda {

/// What NVIDIA recommends from Hopper on.
constexpr size_t kWorkspaceBytes = size_t{32} << 20;

/// An operand as cuBLASLt wants it: column-major, and perhaps to be transposed.
struct Matmuls::Matrix {
  cudaDataType type;
  int64_t rows, columns, leadingDim, batchStride;
  cublasOperation_t operation;

  static Result<Matrix> describe(cudaDataType type, int64_t rows, int64_t columns,
                                 int64_t rowStride, int64_t columnStride, int64_t batchStride) {
    if ((rows == 1 || rowStride == 1) && (columns == 1 || columnStride >= rows))
      return Matrix{type,        rows,       columns, columns == 1 ? rows : columnStride,
                    batchStride, CUBLAS_OP_N};
    if ((columns == 1 || columnStride == 1) && (rows == 1 || rowStride >= columns))
      return Matrix{type, columns, rows, rows == 1 ? columns : rowStride, batchStride, CUBLAS_OP_T};
    return Error{"cuBLASLt cannot take a matrix with the strides " + std::to_string(columnStride) +
                 " and " + std::to_string(rowStride)};
  }
};

static Result<cudaDataType> toDataType(int64_t element) {
  switch (auto type = static_cast<ElementType>(element)) {
  case ElementType::F16:
    return CUDA_R_16F;
  case ElementType::BF16:
    return CUDA_R_16BF;
  case ElementType::F32:
    return CUDA_R_32F;
  case ElementType::F64:
    return CUDA_R_64F;
  default:
    return Error{"cuBLASLt is not used for " + std::string(getName(type))};
  }
}

static int64_t getWidth(int64_t element) { return getByteWidth(static_cast<ElementType>(element)); }

Status Matmuls::check(cublasStatus_t status, const char *function) const {
  if (status == CUBLAS_STATUS_SUCCESS)
    return {};
  return Error{std::string(function) + " failed: " + api.cublasLtGetStatusString(status)};
}

Status Matmuls::load() {
  if (handle)
    return {};
  VMESH_TRY(moveInto(api, BlasApi::load(options.platform)));
  VMESH_TRY(moveInto(workspace, streams.getDevice().allocate(kWorkspaceBytes)));
  cublasLtHandle_t created = nullptr;
  VMESH_BLAS(cublasLtCreate, &created);
  handle = streams.getDevice().own(created, api.cublasLtDestroy);
  return {};
}

Status Matmuls::multiply(const MatmulHeader &header, const void *lhs, const void *rhs, void *out,
                         const MatmulExtras &extras) {
  const MatmulHeader &h = header;
  int64_t width = getWidth(h.inputType), outBytes = h.rows * h.columns * getWidth(h.outputType);
  int64_t lastOfLhs = (h.batch - 1) * h.lhsBatchStride + (h.rows - 1) * h.lhsRowStride +
                      (h.depth - 1) * h.lhsDepthStride;
  int64_t lastOfRhs = (h.batch - 1) * h.rhsBatchStride + (h.depth - 1) * h.rhsDepthStride +
                      (h.columns - 1) * h.rhsColumnStride;
  VMESH_TRY(load());
  VMESH_TRY(streams.beginKernel(std::array{Access::reading(lhs, (lastOfLhs + 1) * width),
                                           Access::reading(rhs, (lastOfRhs + 1) * width),
                                           Access::writing(out, h.batch * outBytes)}));
  // Many of the library's kernels put the batch on a dim of the grid that ends at 65535.
  constexpr int64_t kMaxBatch = 65280;
  for (int64_t done = 0; done < h.batch; done += kMaxBatch) {
    MatmulHeader part = header;
    part.batch = std::min(kMaxBatch, h.batch - done);
    VMESH_TRY(launch(part, static_cast<const std::byte *>(lhs) + done * h.lhsBatchStride * width,
                     static_cast<const std::byte *>(rhs) + done * h.rhsBatchStride * width,
                     static_cast<std::byte *>(out) + done * outBytes, extras));
  }
  return {};
}

Status Matmuls::launch(const MatmulHeader &header, const void *lhs, const void *rhs, void *out,
                       const MatmulExtras &extras) {
  auto align = [&](const void *data, int64_t batchStride, int64_t element) -> int64_t {
    int64_t step = header.batch > 1 ? batchStride * getWidth(element) : 0;
    return findAlignment(toAddress(data) | step, 256);
  };
  Problem problem{header,
                  align(rhs, header.rhsBatchStride, header.inputType),
                  align(lhs, header.lhsBatchStride, header.inputType),
                  align(out, header.rows * header.columns, header.outputType),
                  extras.allowsTf32 || options.allowTf32,
                  !extras.bias     ? CUBLASLT_EPILOGUE_DEFAULT
                  : extras.hasGelu ? CUBLASLT_EPILOGUE_GELU_BIAS
                                   : CUBLASLT_EPILOGUE_BIAS};
  Plan &plan = plans[std::bit_cast<decltype(plans)::key_type>(problem)];
  if (!plan.operation)
    VMESH_TRY(moveInto(plan, makePlan(problem, extras.bias)));
  VMESH_TRY(setBias(plan, extras.bias));

  static const float kFloats[] = {1, 0};
  static const double kDoubles[] = {1, 0};
  const void *alpha = &kFloats[0], *beta = &kFloats[1];
  if (static_cast<ElementType>(header.inputType) == ElementType::F64) {
    alpha = &kDoubles[0];
    beta = &kDoubles[1];
  }
  VMESH_BLAS(cublasLtMatmul, handle.get(), plan.operation.get(), alpha, rhs, plan.a.get(), lhs,
             plan.b.get(), beta, out, plan.c.get(), out, plan.c.get(), &plan.algorithm,
             workspace.get(), kWorkspaceBytes, streams.getKernelStream());
  return {};
}

Status Matmuls::setBias(const Plan &plan, const void *bias) {
  if (bias)
    VMESH_BLAS(cublasLtMatmulDescSetAttribute, plan.operation.get(),
               CUBLASLT_MATMUL_DESC_BIAS_POINTER, static_cast<const void *>(&bias), sizeof bias);
  return {};
}

Result<Matmuls::Plan> Matmuls::makePlan(const Problem &problem, const void *bias) {
  const MatmulHeader &h = problem.header;
  Result<cudaDataType> input = toDataType(h.inputType), output = toDataType(h.outputType);
  VMESH_TRY(input);
  VMESH_TRY(output);
  Result<Matrix> a = Matrix::describe(*input, h.columns, h.depth, h.rhsColumnStride,
                                      h.rhsDepthStride, h.rhsBatchStride);
  Result<Matrix> b =
      Matrix::describe(*input, h.depth, h.rows, h.lhsDepthStride, h.lhsRowStride, h.lhsBatchStride);
  VMESH_TRY(a);
  VMESH_TRY(b);
  Matrix c{*output, h.columns, h.rows, h.columns, h.rows * h.columns, CUBLAS_OP_N};

  Plan plan;
  VMESH_TRY(moveInto(plan.a, makeLayout(*a, h.batch)));
  VMESH_TRY(moveInto(plan.b, makeLayout(*b, h.batch)));
  VMESH_TRY(moveInto(plan.c, makeLayout(c, h.batch)));

  bool isDouble = *input == CUDA_R_64F, isTf32 = *input == CUDA_R_32F && problem.allowsTf32;
  cublasComputeType_t compute = isDouble ? CUBLAS_COMPUTE_64F
                                : isTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                         : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDesc_t operation = nullptr;
  VMESH_BLAS(cublasLtMatmulDescCreate, &operation, compute, isDouble ? CUDA_R_64F : CUDA_R_32F);
  plan.operation = {operation, api.cublasLtMatmulDescDestroy};
  for (auto [attribute, value] : {std::pair<cublasLtMatmulDescAttributes_t, int32_t>{
                                      CUBLASLT_MATMUL_DESC_TRANSA, a->operation},
                                  {CUBLASLT_MATMUL_DESC_TRANSB, b->operation}})
    VMESH_BLAS(cublasLtMatmulDescSetAttribute, operation, attribute, &value, sizeof value);
  if (auto epilogue = static_cast<uint32_t>(problem.epilogue); bias)
    VMESH_BLAS(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue,
               sizeof epilogue);
  VMESH_TRY(setBias(plan, bias));
  VMESH_TRY(chooseAlgorithm(problem, plan));
  return plan;
}

Result<Owned<cublasLtMatrixLayout_t>> Matmuls::makeLayout(const Matrix &matrix, int64_t batch) {
  cublasLtMatrixLayout_t layout = nullptr;
  VMESH_BLAS(cublasLtMatrixLayoutCreate, &layout, matrix.type, matrix.rows, matrix.columns,
             matrix.leadingDim);
  Owned<cublasLtMatrixLayout_t> owned(layout, api.cublasLtMatrixLayoutDestroy);
  if (batch == 1)
    return owned;
  auto count = static_cast<int32_t>(batch);
  VMESH_BLAS(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
             sizeof count);
  VMESH_BLAS(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
             &matrix.batchStride, sizeof matrix.batchStride);
  return owned;
}

Status Matmuls::chooseAlgorithm(const Problem &problem, Plan &plan) {
  cublasLtMatmulPreference_t preference = nullptr;
  VMESH_BLAS(cublasLtMatmulPreferenceCreate, &preference);
  Owned<cublasLtMatmulPreference_t> owned(preference, api.cublasLtMatmulPreferenceDestroy);
  uint64_t workspaceBytes = kWorkspaceBytes;
  VMESH_BLAS(cublasLtMatmulPreferenceSetAttribute, preference,
             CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspaceBytes, sizeof workspaceBytes);
  const std::pair<cublasLtMatmulPreferenceAttributes_t, uint32_t> kinds[] = {
      // The other schemes add the parts of a split depth in the output's type, which may be f16.
      {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.alignmentA},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.alignmentB},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.alignmentC},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.alignmentC}};
  for (auto [attribute, value] : kinds)
    VMESH_BLAS(cublasLtMatmulPreferenceSetAttribute, preference, attribute, &value, sizeof value);

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  VMESH_BLAS(cublasLtMatmulAlgoGetHeuristic, handle.get(), plan.operation.get(), plan.a.get(),
             plan.b.get(), plan.c.get(), plan.c.get(), preference, 1, &best, &found);
  if (found == 0)
    return Error{"cuBLASLt has no algorithm for this product"};
  plan.algorithm = best.algo;
  return {};
}

} // namespace vmesh::rt::cuda
