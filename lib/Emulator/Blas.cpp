//===- Blas.cpp - cuBLASLt's descriptors, and its rules for a matmul ------===//

#include "Matmul.h"
#include "StandIns.h"

#include <bit>

namespace vmesh::emu {

using BlasFault = Failure<cublasStatus_t>;

namespace {

constexpr uint32_t kDefaultAlignment = 256;
/// The heuristic asks for this much, if it may, so that a caller who gives none is found out.
constexpr uint64_t kWorkspaceBytes = 1024;

struct Operation {
  cublasComputeType_t compute;
  cudaDataType_t scale;
  int32_t transposeA = CUBLAS_OP_N, transposeB = CUBLAS_OP_N;
};

struct Layout {
  cudaDataType_t type;
  int64_t rows, columns, leading;
  int32_t order = CUBLASLT_ORDER_COL, batch = 1;
  int64_t batchStride = 0;
};

/// An algorithm is the preference that it was chosen for: it may rely on all that was promised.
struct Preference {
  uint64_t workspaceBytes = 0;
  uint32_t reductionSchemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments = {kDefaultAlignment, kDefaultAlignment, kDefaultAlignment,
                                        kDefaultAlignment};
};
static_assert(sizeof(Preference) <= sizeof(cublasLtMatmulAlgo_t));

struct Library {
  Handles<cublasLtHandle_t, Device *> handles;
  Handles<cublasLtMatmulDesc_t, Operation> operations;
  Handles<cublasLtMatrixLayout_t, Layout> layouts;
  Handles<cublasLtMatmulPreference_t, Preference> preferences;
};

} // namespace

static Library &getLibrary() {
  static Library &library = *new Library;
  return library;
}

static BlasFault checkFound(bool isFound) {
  if (isFound)
    return {};
  return fail(CUBLAS_STATUS_INVALID_VALUE, "a handle or descriptor is destroyed or was never made");
}

//===----------------------------------------------------------------------===//
// Descriptors
//===----------------------------------------------------------------------===//

const char *cublasLtGetStatusString(Machine &, cublasStatus_t status) { return explain(status); }

BlasFault cublasLtCreate(Machine &m, cublasLtHandle_t *handle) {
  Device *device;
  if (Fault fault = m.getCurrentDevice(device))
    return {CUBLAS_STATUS_NOT_INITIALIZED, fault.message};
  if (Fault fault = m.checkNoCapture("create a cuBLASLt handle"))
    return {CUBLAS_STATUS_NOT_INITIALIZED, fault.message};
  *handle = getLibrary().handles.add(device);
  return {};
}

BlasFault cublasLtMatmulDescCreate(Machine &, cublasLtMatmulDesc_t *handle,
                                   cublasComputeType_t compute, cudaDataType_t scale) {
  *handle = getLibrary().operations.add(Operation{compute, scale});
  return {};
}

BlasFault cublasLtMatrixLayoutCreate(Machine &, cublasLtMatrixLayout_t *handle, cudaDataType type,
                                     uint64_t rows, uint64_t columns, int64_t leading) {
  *handle = getLibrary().layouts.add(Layout{type, int64_t(rows), int64_t(columns), leading});
  return {};
}

BlasFault cublasLtMatmulPreferenceCreate(Machine &, cublasLtMatmulPreference_t *handle) {
  *handle = getLibrary().preferences.add(Preference{});
  return {};
}

BlasFault cublasLtDestroy(Machine &, cublasLtHandle_t handle) {
  return checkFound(getLibrary().handles.remove(handle));
}

BlasFault cublasLtMatmulDescDestroy(Machine &, cublasLtMatmulDesc_t handle) {
  return checkFound(!handle || getLibrary().operations.remove(handle));
}

BlasFault cublasLtMatrixLayoutDestroy(Machine &, cublasLtMatrixLayout_t handle) {
  return checkFound(!handle || getLibrary().layouts.remove(handle));
}

BlasFault cublasLtMatmulPreferenceDestroy(Machine &, cublasLtMatmulPreference_t handle) {
  return checkFound(!handle || getLibrary().preferences.remove(handle));
}

template <typename T>
static BlasFault assign(T &attribute, const void *value, size_t bytes) {
  if (!value || bytes != sizeof(T))
    return fail(CUBLAS_STATUS_INVALID_VALUE, "an attribute of {0} bytes is given {1}", sizeof(T),
                value ? bytes : 0);
  std::memcpy(&attribute, value, bytes);
  return {};
}

static BlasFault refuseAttribute(int attribute) {
  return fail(CUBLAS_STATUS_NOT_SUPPORTED, "the emulator does not know attribute {0}", attribute);
}

BlasFault cublasLtMatmulDescSetAttribute(Machine &, cublasLtMatmulDesc_t handle,
                                         cublasLtMatmulDescAttributes_t attribute,
                                         const void *value, size_t bytes) {
  std::shared_ptr<Operation> operation = getLibrary().operations.find(handle);
  VMESH_RETURN_IF_FAILED(checkFound(operation != nullptr));
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA)
    return assign(operation->transposeA, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSB)
    return assign(operation->transposeB, value, bytes);
  return refuseAttribute(attribute);
}

BlasFault cublasLtMatrixLayoutSetAttribute(Machine &, cublasLtMatrixLayout_t handle,
                                           cublasLtMatrixLayoutAttribute_t attribute,
                                           const void *value, size_t bytes) {
  std::shared_ptr<Layout> layout = getLibrary().layouts.find(handle);
  VMESH_RETURN_IF_FAILED(checkFound(layout != nullptr));
  if (attribute == CUBLASLT_MATRIX_LAYOUT_ORDER)
    return assign(layout->order, value, bytes);
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    return assign(layout->batch, value, bytes);
  if (attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
    return assign(layout->batchStride, value, bytes);
  return refuseAttribute(attribute);
}

BlasFault cublasLtMatmulPreferenceSetAttribute(Machine &, cublasLtMatmulPreference_t handle,
                                               cublasLtMatmulPreferenceAttributes_t attribute,
                                               const void *value, size_t bytes) {
  std::shared_ptr<Preference> preference = getLibrary().preferences.find(handle);
  VMESH_RETURN_IF_FAILED(checkFound(preference != nullptr));
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return assign(preference->workspaceBytes, value, bytes);
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return assign(preference->reductionSchemes, value, bytes);
  if (attribute >= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES &&
      attribute <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)
    return assign(preference->alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES],
                  value, bytes);
  return refuseAttribute(attribute);
}

//===----------------------------------------------------------------------===//
// Matmuls
//===----------------------------------------------------------------------===//

static BlasFault describeMatrix(const char *name, cublasLtMatrixLayout_t handle, int32_t transpose,
                                Matrix &matrix) {
  static const std::map<cudaDataType_t, ElementType> kTypes = {{CUDA_R_16F, ElementType::F16},
                                                               {CUDA_R_16BF, ElementType::BF16},
                                                               {CUDA_R_32F, ElementType::F32},
                                                               {CUDA_R_64F, ElementType::F64}};
  std::shared_ptr<Layout> layout = getLibrary().layouts.find(handle);
  VMESH_RETURN_IF_FAILED(checkFound(layout != nullptr));
  bool isByRow = layout->order == CUBLASLT_ORDER_ROW;
  if (!kTypes.contains(layout->type) || (!isByRow && layout->order != CUBLASLT_ORDER_COL))
    return fail(CUBLAS_STATUS_NOT_SUPPORTED, "the emulator lacks the type or order of matrix {0}",
                name);
  int64_t least = std::max<int64_t>(isByRow ? layout->columns : layout->rows, 1);
  if (layout->leading < least)
    return fail(CUBLAS_STATUS_INVALID_VALUE,
                "matrix {0} has a leading dimension of {1}, and needs at least {2}", name,
                layout->leading, least);
  for (int64_t number : {layout->rows, layout->columns, layout->leading})
    if (!llvm::isUInt<31>(number))
      return fail(CUBLAS_STATUS_NOT_SUPPORTED, "matrix {0} has a size of more than 31 bits", name);
  if (layout->batch < 1 || layout->batchStride < 0)
    return fail(CUBLAS_STATUS_INVALID_VALUE, "matrix {0} has a batch of {1}, with a stride of {2}",
                name, layout->batch, layout->batchStride);

  matrix = {kTypes.at(layout->type), layout->batch,       layout->rows,
            layout->columns,         layout->batchStride, 1,
            layout->leading};
  if (isByRow)
    std::swap(matrix.rowStride, matrix.columnStride);
  if (transpose != CUBLAS_OP_N) {
    std::swap(matrix.rows, matrix.columns);
    std::swap(matrix.rowStride, matrix.columnStride);
  }
  return {};
}

static float roundToTf32(float value) {
  constexpr uint32_t kDropped = (1 << 13) - 1;
  if (!std::isfinite(value))
    return value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + kDropped / 2 + 1) & ~kDropped);
}

/// The rows for real floats in the table of cublasLtMatmul's types, but for f16 arithmetic.
static BlasFault checkTypes(const Operation &operation, Matmul &op) {
  ElementType input = op.a.type, output = op.d.type;
  bool isSupported = input == ElementType::F32 && output == input;
  switch (operation.compute) {
  case CUBLAS_COMPUTE_32F:
  case CUBLAS_COMPUTE_32F_PEDANTIC:
    isSupported = input != ElementType::F64 && (output == input || output == ElementType::F32);
    break;
  case CUBLAS_COMPUTE_32F_FAST_TF32:
    op.round = roundToTf32;
    break;
  case CUBLAS_COMPUTE_32F_FAST_16F:
    op.round = [](float value) { return static_cast<float>(Half(value)); };
    break;
  case CUBLAS_COMPUTE_32F_FAST_16BF:
    op.round = [](float value) { return static_cast<float>(BFloat16(value)); };
    break;
  case CUBLAS_COMPUTE_64F:
  case CUBLAS_COMPUTE_64F_PEDANTIC:
    isSupported = input == ElementType::F64 && output == input;
    break;
  default:
    isSupported = false;
  }
  if (isSupported && op.b.type == input && op.c.type == output &&
      operation.scale == (input == ElementType::F64 ? CUDA_R_64F : CUDA_R_32F))
    return {};
  return fail(CUBLAS_STATUS_NOT_SUPPORTED,
              "no matmul of {0} and {1}, added to {2}, gives {3} with compute type {4} and scale "
              "type {5}",
              getName(input), getName(op.b.type), getName(op.c.type), getName(output),
              int(operation.compute), int(operation.scale));
}

static BlasFault checkShapes(const Matmul &op) {
  auto getShape = [](const Matrix &x) { return std::tuple(x.batch, x.rows, x.columns); };
  auto format = [](const Matrix &x) {
    return llvm::formatv("{0}x{1}x{2}", x.batch, x.rows, x.columns).str();
  };
  const Matrix &d = op.d;
  if (getShape(op.a) != std::tuple(d.batch, d.rows, op.b.rows) ||
      getShape(op.b) != std::tuple(d.batch, op.a.columns, d.columns) ||
      getShape(op.c) != getShape(d))
    return fail(CUBLAS_STATUS_INVALID_VALUE, "{0} times {1}, added to {2}, does not give {3}",
                format(op.a), format(op.b), format(op.c), format(d));
  if (d.batch > 1 && d.batchStride == 0)
    return fail(CUBLAS_STATUS_INVALID_VALUE, "the results of a batch are all in one place");
  return {};
}

static BlasFault describeMatmul(cublasLtHandle_t library, cublasLtMatmulDesc_t handle,
                                const std::array<cublasLtMatrixLayout_t, 4> &layouts, Matmul &op) {
  std::shared_ptr<Operation> operation = getLibrary().operations.find(handle);
  VMESH_RETURN_IF_FAILED(checkFound(operation && getLibrary().handles.find(library)));
  VMESH_RETURN_IF_FAILED(describeMatrix("A", layouts[0], operation->transposeA, op.a));
  VMESH_RETURN_IF_FAILED(describeMatrix("B", layouts[1], operation->transposeB, op.b));
  VMESH_RETURN_IF_FAILED(describeMatrix("C", layouts[2], CUBLAS_OP_N, op.c));
  VMESH_RETURN_IF_FAILED(describeMatrix("D", layouts[3], CUBLAS_OP_N, op.d));
  VMESH_RETURN_IF_FAILED(checkTypes(*operation, op));
  return checkShapes(op);
}

BlasFault cublasLtMatmulAlgoGetHeuristic(Machine &, cublasLtHandle_t library,
                                         cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
                                         cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c,
                                         cublasLtMatrixLayout_t d,
                                         cublasLtMatmulPreference_t preferenceHandle, int wanted,
                                         cublasLtMatmulHeuristicResult_t *results, int *found) {
  *found = 0;
  std::shared_ptr<Preference> preference = getLibrary().preferences.find(preferenceHandle);
  VMESH_RETURN_IF_FAILED(checkFound(preference != nullptr));
  Matmul op;
  VMESH_RETURN_IF_FAILED(describeMatmul(library, operation, {a, b, c, d}, op));
  if (wanted < 1)
    return fail(CUBLAS_STATUS_INVALID_VALUE, "no algorithm is asked for");
  Preference algorithm = *preference;
  algorithm.workspaceBytes = std::min(algorithm.workspaceBytes, kWorkspaceBytes);
  *results = {.workspaceSize = algorithm.workspaceBytes, .state = CUBLAS_STATUS_SUCCESS};
  std::memcpy(results->algo.data, &algorithm, sizeof algorithm);
  *found = 1;
  return {};
}

static BlasFault checkAddresses(const Matmul &op, const std::array<uint32_t, 4> &promised) {
  for (auto [name, matrix, promise] :
       llvm::zip_equal(llvm::StringRef("ABCD"), std::array{&op.a, &op.b, &op.c, &op.d}, promised)) {
    uint64_t alignment = std::max<uint64_t>(promise, getByteWidth(matrix->type));
    if (matrix->address % alignment != 0)
      return fail(CUBLAS_STATUS_NOT_SUPPORTED,
                  "matrix {0} is not aligned to the {1} bytes that the algorithm was chosen for",
                  std::string(1, name), alignment);
  }
  for (const Matrix *input : {&op.a, &op.b})
    if (input->address < op.d.address + op.d.getExtent() &&
        op.d.address < input->address + input->getExtent())
      return fail(CUBLAS_STATUS_INVALID_VALUE, "the result of a matmul overlaps a factor");
  return {};
}

static double readScale(const Matmul &op, const void *scale) {
  return op.d.type == ElementType::F64 ? *static_cast<const double *>(scale)
                                       : *static_cast<const float *>(scale);
}

static Work makeMatmulWork(Machine &m, Device *device, const Matmul &op, Span workspace) {
  return makeWork([=, &m]() -> Fault {
    VMESH_RETURN_IF_FAILED(m.strike(*device));
    if (std::string bad = op.findBadOperand(m.memory, device->number); !bad.empty())
      return {CUDA_ERROR_ILLEGAL_ADDRESS, bad};
    if (workspace.bytes > 0) {
      Allocation *scratch = m.memory.findFrom(device->number, workspace.start, workspace.bytes);
      if (!scratch)
        return fail(CUDA_ERROR_ILLEGAL_ADDRESS, "the workspace of a matmul: {0}",
                    m.memory.describeMiss(workspace.start, workspace.bytes));
      poison(scratch->translate(workspace.start), workspace.bytes);
    }
    op.run(m.memory);
    ++m.counters.matmuls;
    m.counters.matmulBytes +=
        op.a.getBytes() + op.b.getBytes() + op.d.getBytes() * (op.beta != 0 ? 2 : 1);
    return {};
  });
}

BlasFault cublasLtMatmul(Machine &m, cublasLtHandle_t library, cublasLtMatmulDesc_t operation,
                         const void *alpha, const void *a, cublasLtMatrixLayout_t aLayout,
                         const void *b, cublasLtMatrixLayout_t bLayout, const void *beta,
                         const void *c, cublasLtMatrixLayout_t cLayout, void *d,
                         cublasLtMatrixLayout_t dLayout, const cublasLtMatmulAlgo_t *chosen,
                         void *workspace, size_t workspaceBytes, cudaStream_t streamHandle) {
  auto toAddress = [](const void *pointer) { return reinterpret_cast<uint64_t>(pointer); };
  Matmul op;
  VMESH_RETURN_IF_FAILED(
      describeMatmul(library, operation, {aLayout, bLayout, cLayout, dLayout}, op));
  for (const void *scale : {alpha, beta})
    if (!scale || Memory::isDeviceAddress(toAddress(scale)))
      return fail(CUBLAS_STATUS_INVALID_VALUE, "alpha and beta must be host pointers");
  op.alpha = readScale(op, alpha);
  op.beta = readScale(op, beta);
  for (auto [matrix, pointer] : {std::pair(&op.a, a), {&op.b, b}, {&op.c, c}, {&op.d, d}})
    matrix->address = toAddress(pointer);

  Preference algorithm{.alignments = {}};
  if (chosen)
    std::memcpy(static_cast<void *>(&algorithm), chosen->data, sizeof algorithm);
  VMESH_RETURN_IF_FAILED(checkAddresses(op, algorithm.alignments));
  if (workspaceBytes < algorithm.workspaceBytes || toAddress(workspace) % kDefaultAlignment != 0)
    return fail(CUBLAS_STATUS_INVALID_VALUE, "the workspace must have {0} bytes, aligned to {1}",
                algorithm.workspaceBytes, kDefaultAlignment);

  Device *device;
  std::shared_ptr<Stream> stream;
  Fault fault = m.getCurrentDevice(device);
  if (!fault)
    fault = m.findStream(streamHandle, stream);
  if (!fault && (stream->device != device || *getLibrary().handles.find(library) != device))
    fault = fail(CUDA_ERROR_INVALID_HANDLE, "the handle or the stream is of another device");
  if (!fault)
    fault = m.enqueue(
        *stream, makeMatmulWork(m, device, op, {toAddress(workspace), algorithm.workspaceBytes}));
  return fault ? BlasFault{CUBLAS_STATUS_EXECUTION_FAILED, fault.message} : BlasFault{};
}

} // namespace vmesh::emu
