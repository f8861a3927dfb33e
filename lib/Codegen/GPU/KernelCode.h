//===- KernelCode.h - What a kernel's code holds, and what it costs a GPU's thread ===//

#pragma once

#include "vmesh/Codegen/LoopNest.h"

namespace vmesh::cuda {

/// A kernel's stores and checks.
SmallVector<Operation *> getEffects(kernel::LoopsOp kernel);
/// The ops that `roots` are computed by, in an order in which they can run. It stops at the values
/// that are known, and leaves out the ops inside a reduction that it holds.
SmallVector<Operation *> getSlice(ValueRange roots, function_ref<bool(Value)> isKnown);
/// Roughly, the instructions of one pass through `root`.
int64_t getCodeSize(Operation *root);
/// How many iterations of `loop` fill a vector of the widest element that it walks in order.
int64_t getVectorLength(const NestAnalysis &analysis, Operation *root, Value loop);

} // namespace vmesh::cuda
