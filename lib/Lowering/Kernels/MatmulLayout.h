//===- MatmulLayout.h - A contraction as a batch of matrix products -------===//

#pragma once

#include "Targets.h"
#include "vmesh/Dialect/VMesh/IR/ContractionOps.h"

namespace vmesh {

/// The result's last dims, which only one operand has, are the columns. The dims before them that
/// only the other has are the rows. Whatever is left in front is the batch. No letter has size one.
struct MatmulLayout {
  /// If only the order of the result's dims keeps `op` from repaying the packing of its operands,
  /// this first replaces it with one in a better order, and a transpose.
  static MatmulLayout arrange(ContractOp &op);
  static Fit fit(Operation *op);

  std::string getLoops() const { return batch + rows + columns + depth; }
  SmallVector<int64_t> getCounts() const {
    return {std::ssize(batch), std::ssize(rows), std::ssize(columns), std::ssize(depth)};
  }

  std::string batch, rows, columns, depth;
  /// Of the loops.
  SmallVector<int64_t> sizes;
  /// The operand that has the rows and the one that has the columns, and their letters.
  std::array<Value, 2> operands;
  std::array<std::string, 2> letters;
  bool repaysPacking = false;
};

} // namespace vmesh
