//===- Solver.h - What is used of cuSOLVER and cuBLAS ---------------------===//

#pragma once

#include "vmesh/Runtime/CudaLibraries.h"

#include <cublas_v2.h>
#include <cusolverDn.h>

#define VMESH_BOTH_TYPES(X, prefix, routine) X(prefix##S##routine) X(prefix##D##routine)

#define VMESH_CUSOLVER_FUNCTIONS(X)                                                                \
  X(cusolverDnCreate)                                                                              \
  X(cusolverDnDestroy)                                                                             \
  X(cusolverDnSetStream)                                                                           \
  VMESH_BOTH_TYPES(X, cusolverDn, potrf)                                                           \
  VMESH_BOTH_TYPES(X, cusolverDn, potrf_bufferSize)                                                \
  VMESH_BOTH_TYPES(X, cusolverDn, potrfBatched)                                                    \
  VMESH_BOTH_TYPES(X, cusolverDn, getrf)                                                           \
  VMESH_BOTH_TYPES(X, cusolverDn, getrf_bufferSize)                                                \
  VMESH_BOTH_TYPES(X, cusolverDn, geqrf)                                                           \
  VMESH_BOTH_TYPES(X, cusolverDn, geqrf_bufferSize)                                                \
  VMESH_BOTH_TYPES(X, cusolverDn, orgqr)                                                           \
  VMESH_BOTH_TYPES(X, cusolverDn, orgqr_bufferSize)

#define VMESH_CUBLAS_FUNCTIONS(X)                                                                  \
  X(cublasCreate)                                                                                  \
  X(cublasDestroy)                                                                                 \
  X(cublasSetStream)                                                                               \
  VMESH_BOTH_TYPES(X, cublas, getrfBatched)                                                        \
  VMESH_BOTH_TYPES(X, cublas, trsm)                                                                \
  VMESH_BOTH_TYPES(X, cublas, trsmBatched)

namespace vmesh::rt {

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
VMESH_CUDA_TABLE(SolverApi, Solver, VMESH_CUSOLVER_FUNCTIONS);
VMESH_CUDA_TABLE(BatchedBlasApi, Blas, VMESH_CUBLAS_FUNCTIONS);
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

} // namespace vmesh::rt
