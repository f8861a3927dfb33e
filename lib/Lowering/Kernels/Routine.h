//===- Routine.h - Building a call of a GPU's library ---------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

namespace vmesh {

using Exprs = SmallVector<Expr>;

/// Builds a kernel.routine. `define` gets its region's arguments, and computes what the library
/// would.
Exprs callRoutine(StringRef name, ArrayRef<double> options, double flops, ArrayRef<Expr> operands,
                  function_ref<Exprs(ArrayRef<Expr>)> define);

/// `x`, whose dims are `letters`, with them in the order of `wanted`.
Expr reorder(Expr x, StringRef letters, StringRef wanted);

/// The elements are counted in floating point, which cannot overflow.
inline double countFlops(std::initializer_list<int64_t> factors) {
  double product = 1;
  for (int64_t factor : factors)
    product *= static_cast<double>(factor);
  return product;
}

} // namespace vmesh
