//===- KernelChecks.h - The checks that the verifiers of several kernels make ===//

#pragma once

#include "vmesh/Interfaces/MLIR.h"

namespace vmesh::kernel {

/// Whether loops of these sizes run at most kLongestBuffer times.
bool isCountable(ArrayRef<int64_t> sizes);
bool staysWithin(Value buffer, ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides,
                 int64_t offset = 0);

/// For an op whose operands hold the tensors of `callee`.
LogicalResult verifyBuffersOfCall(Operation *op, FunctionType callee);

/// An op of the arith or math dialect that takes scalars or indices, and gives one.
bool isArithmetic(Operation &op, bool mayUseIndex);
LogicalResult verifyYields(Region &region, TypeRange types);
/// For a region that is a plain function of scalars.
LogicalResult verifyFunction(Region &region, TypeRange arguments, TypeRange results);

} // namespace vmesh::kernel
