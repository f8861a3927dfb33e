//===- RuntimeKernels.h - What the runtime is told of the kernels that it has compiled ===//

#pragma once

#include "Kernels.h"

namespace vmesh::cpu {

rt::Transform describeTransform(kernel::FftOp op, VectorUnit unit);
DenseElementsAttr listRoots(kernel::FftOp op);
KernelSize measureTransform(kernel::FftOp op);

rt::Matrices describeMatrices(kernel::MatricesOp op, VectorUnit unit);

} // namespace vmesh::cpu
