//===- Registration.h - Telling a context how the ops become kernels ------===//

#pragma once

#include "mlir/IR/DialectRegistry.h"

namespace vmesh {

/// Gives the KernelOpInterface to the ops of vmesh's own dialects.
void registerOpLowerings(mlir::DialectRegistry &registry);

} // namespace vmesh
