//===- ToCore.h - Rewrite ops in the forms that the compiler handles ------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

/// Builds the decomposition of `op` just after it, in core forms, and gives its results. No use of
/// `op` changes.
SmallVector<Value> buildDecomposition(StructuredOpInterface op);

/// Decomposes each structured op in `root` that `isChosen`, those among its pieces too. Returns
/// whether there was one.
bool decomposeWhere(Operation *root, function_ref<bool(StructuredOpInterface)> isChosen);

} // namespace vmesh
