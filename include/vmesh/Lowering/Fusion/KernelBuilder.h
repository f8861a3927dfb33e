//===- KernelBuilder.h - Builds one fused kernel --------------------------===//

#pragma once

#include "vmesh/Dialect/Kernel/IR/KernelOps.h"
#include "vmesh/Lowering/Fusion/FusionPlan.h"

#include "mlir/IR/IRMapping.h"

#include <map>

namespace vmesh {

/// Reading an element of a stored tensor is a load. Reading one of a fused tensor emits the code of
/// its op, which reads that op's operands in turn.
class KernelBuilder final : public ElementEmitter {
public:
  /// `lowered` gives each stored tensor's buffer. `shape` has no zero.
  KernelBuilder(Builder &host, const FusionPlan &plan, const IRMapping &lowered,
                ArrayRef<int64_t> shape);

  /// An index for each dim of the shape.
  ValueRange getIndex() const { return index; }
  /// The kernel's name for a buffer or scalar of the program around it.
  Value capture(Value outer);
  void store(Value element, Type elementType, Value buffer, Value position);
  /// Creates the kernel. The first `parallelDims` dims may run in any order.
  void finish(int64_t parallelDims);

  Builder &getBuilder() override { return b; }
  Value read(Value tensor, ValueRange at) override;
  Value readFlat(Value tensor, Value position) override;
  Value reduce(Combiner combiner, Type elementType, ArrayRef<int64_t> sizes,
               function_ref<Value(ValueRange)> emit) override;
  Value getSeed() override;
  Value getRank(AxisSet axes) override;

private:
  /// Gives `block` an argument for each size but 1, and returns the index for every size.
  SmallVector<Value> addLoops(Block *block, ArrayRef<int64_t> sizes);
  bool isLoaded(Value tensor) const;
  Value compute(Value tensor, ValueRange at);

  Builder &host;
  const FusionPlan &plan;
  const IRMapping &lowered;
  SmallVector<int64_t> shape;
  Builder b;
  std::unique_ptr<Block> body;
  Value zero, seed;
  std::map<AxisSet, Value> ranks;
  SmallVector<Value> index;
  llvm::MapVector<Value, Value> captured;
  /// The blocks that are open, each with how many reductions it is inside.
  DenseMap<Block *, int> depths;
  /// Keyed by a tensor and then an index.
  std::map<SmallVector<const void *>, Value> elements;
};

} // namespace vmesh
