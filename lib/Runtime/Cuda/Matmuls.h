//===- Matmuls.h - Matrix products by cuBLASLt ----------------------------===//

#pragma once

#include "Streams.h"
#include "vmesh/Runtime/CudaAbi.h"
#include "vmesh/Runtime/CudaWorld.h"

#include <array>
#include <map>

namespace vmesh::rt::cuda {

struct MatmulExtras {
  bool allowsTf32 = false;
  /// Added to each row, in the output's type. A tanh GELU may follow it.
  const void *bias = nullptr;
  bool hasGelu = false;
};

/// One rank's. It loads cuBLASLt for the first product, and chooses an algorithm once for each.
class Matmuls {
public:
  Matmuls(Streams &streams, const CudaOptions &options) : streams(streams), options(options) {}

  Status multiply(const MatmulHeader &header, const void *lhs, const void *rhs, void *out,
                  const MatmulExtras &extras = {});

private:
  /// cuBLASLt is column-major, so it computes the transpose: its A is the rhs, and its B the lhs.
  struct Problem {
    MatmulHeader header;
    int64_t alignmentA, alignmentB, alignmentC;
    int64_t allowsTf32, epilogue;
  };
  struct Plan {
    Owned<cublasLtMatmulDesc_t> operation;
    Owned<cublasLtMatrixLayout_t> a, b, c;
    cublasLtMatmulAlgo_t algorithm{};
  };
  struct Matrix;

  Status load();
  Status launch(const MatmulHeader &header, const void *lhs, const void *rhs, void *out,
                const MatmulExtras &extras);
  Result<Plan> makePlan(const Problem &problem, const void *bias);
  Status setBias(const Plan &plan, const void *bias);
  Result<Owned<cublasLtMatrixLayout_t>> makeLayout(const Matrix &matrix, int64_t batch);
  Status chooseAlgorithm(const Problem &problem, Plan &plan);
  Status check(cublasStatus_t status, const char *function) const;

  Streams &streams;
  const CudaOptions &options;
  BlasApi api;
  Memory workspace;
  Owned<cublasLtHandle_t> handle;
  std::map<std::array<int64_t, sizeof(Problem) / sizeof(int64_t)>, Plan> plans;
};

} // namespace vmesh::rt::cuda
