//===- LoopDependence.h - How a kernel's values vary with its loops -------===//

#pragma once

#include "vmesh/Dialect/Kernel/IR/KernelOps.h"

namespace vmesh {

/// A loop is named by its index, which is an argument of a kernel.loops or a kernel.reduce.
class LoopDependence {
public:
  explicit LoopDependence(kernel::LoopsOp kernel);

  /// How much `value` grows from one iteration to the next, if that is a constant. It is zero
  /// exactly if the value does not depend on the loop.
  std::optional<int64_t> getStride(Value value, Value loop) const;
  bool dependsOn(Value value, Value loop) const { return getStride(value, loop) != 0; }
  bool dependsOnlyOn(Value value, function_ref<bool(Value loop)> isAllowed) const;

  /// Whether the code in `block` sees `outer` and `inner` only as outer * innerSize + inner, so
  /// that one loop can stand for both.
  bool canCollapse(Block &block, Value outer, Value inner, int64_t innerSize) const;

private:
  /// A sum of multiples of some indices, plus any function of some others.
  struct Form {
    llvm::SmallDenseMap<Value, uint64_t> coefficients;
    llvm::SmallDenseSet<Value> others;
  };

  void analyse(Block &block, size_t numLoops);
  /// The weight of each operand, if `op` is a weighted sum of them.
  static std::optional<SmallVector<uint64_t, 2>> getWeights(Operation *op);

  DenseMap<Value, Form> forms;
};

} // namespace vmesh
