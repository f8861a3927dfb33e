//===- Kernels.h - Emitting the body of a CPU kernel ----------------------===//

#pragma once

#include "vmesh/Codegen/CPU/Target.h"
#include "vmesh/Codegen/CodeBuilder.h"
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"

namespace vmesh::cpu {

/// The arguments of an rt::KernelFn, with its operands unpacked. A buffer is a pointer.
struct KernelFrame {
  SmallVector<Value> operands;
  Value begin, end, scratch;
  /// Emits a call of vmesh_rt_must_stop, and gives an i1 that is true if it says no.
  std::function<Value()> askToGoOn;
};

/// The arguments that vmesh_rt_launch needs for a kernel.
struct KernelSize {
  int64_t tasks;
  double work;
};

KernelSize emitLoops(CodeBuilder &b, kernel::LoopsOp op, const KernelFrame &frame, VectorUnit unit);
KernelSize emitContraction(CodeBuilder &b, kernel::ContractOp op, const KernelFrame &frame,
                           VectorUnit unit);
KernelSize emitAttention(CodeBuilder &b, kernel::AttentionOp op, const KernelFrame &frame,
                         VectorUnit unit);

/// The kernel.random_bits of `lanes` positions from `first` on, with one key.
Value emitRandomRun(CodeBuilder &b, Value key, Value first, int64_t lanes);
/// The same for a key and a position in each lane.
Value emitRandomLanes(CodeBuilder &b, Value keys, Value positions);

/// Replaces the math ops that LLVM would not vectorise, or would get wrong.
LogicalResult expandMath(ModuleOp module, int64_t mathBits);
/// Replaces with calls on vectors of `bits` those that glibc's libmvec has.
void callVectorMath(ModuleOp module, int64_t bits);

} // namespace vmesh::cpu
