//===- MatmulLayout.h - A contraction as a batch of matrix products -------===//

#pragma once

#include "vmesh/Dialect/Kernel/IR/KernelOps.h"

namespace vmesh {

/// The result's last dims, which only one operand has, are the columns. The dims before them that
/// only the other has are the rows. Whatever is left in front is the batch.
struct MatmulLayout {
  /// Null unless `op` is a contraction that is large enough to repay packing.
  static std::optional<MatmulLayout> match(Operation *op);

  /// If only the order of its result's dims keeps `op` from matching, puts a transpose after it.
  static void reorderResult(ContractOp op);

  /// The tensors that the product reads. Tensor cores take f16 or bf16, so on a GPU those are the
  /// ones from before they were widened.
  static std::array<Value, 2> getOperands(ContractOp op, bool isForGpu);

  /// The tensor that the product writes. A GPU rounds as it stores, so where the result is only
  /// cast back to the operands' type, it is that cast's.
  static Value getResult(ContractOp op, bool isForGpu);

  /// Whether `op` is such a cast, and so needs no kernel.
  static bool isDoneByProduct(Operation *op, bool isForGpu);

  void emit(Builder &b, ContractOp op, Value lhs, Value rhs, Value out) const;

  std::string batch, rows, columns, depth;
  /// The columns come from the first operand.
  bool isSwapped = false;
};

} // namespace vmesh
