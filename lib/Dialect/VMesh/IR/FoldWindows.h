//===- FoldWindows.h - The transpose of a convolution, in simpler ops -----===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/Einsum.h"
#include "vmesh/Dialect/VMesh/IR/Sliding.h"

namespace vmesh {

/// The image of `shape` in which each element is the sum of `output * weight` over the windows that
/// reach it. `einsum` is that of their leading dims.
Expr foldWindows(Einsum einsum, const Sliding &sliding, Expr output, Expr weight,
                 ArrayRef<int64_t> shape);

} // namespace vmesh
