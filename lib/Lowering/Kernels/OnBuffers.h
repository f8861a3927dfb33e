//===- OnBuffers.h - Building the op that runs kernels on tensors ---------===//

#pragma once

#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"

namespace vmesh {

/// A tensor as strides in the buffer of another.
struct View {
  Value base;
  Layout layout;

  /// In its own buffer.
  static View of(Value tensor) { return {tensor, Layout::rowMajor(getShape(tensor))}; }
  /// Looks through the views behind `tensor`, as far as that saves a copy.
  static View find(Value tensor, function_ref<bool(Value)> isStoredAnyway);
  /// For a kernel with a loop for each letter of `loops`, of a tensor whose dims are `letters`.
  Layout forLoops(StringRef loops, StringRef letters) const;
};

/// Whether it is of bf16, or only widens and moves the elements of one that is.
bool holdsBf16(Value tensor);

/// `fill` gets the buffers of the inputs and then of the results, and builds kernels.
ValueRange runOnBuffers(Builder &b, ValueRange inputs, TypeRange results,
                        function_ref<void(ValueRange buffers)> fill);

/// Builds a kernel.loops whose loops are all parallel. `fill` gets their indices, and `buffers` as
/// the kernel names them.
void buildLoops(Builder &b, ArrayRef<int64_t> sizes, ValueRange buffers,
                function_ref<void(ValueRange index, ValueRange buffers)> fill);
void fillWithZeros(Builder &b, Value buffer);

} // namespace vmesh
