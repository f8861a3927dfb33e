//===- Lowering.h - From the ops of the kernel dialect to launches --------===//
//
// Each `lower` function puts launches, and the buffers that they pass between them, before its op.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "BodyEmitter.h"

namespace vmesh::cuda {

/// Runs on the host the integer scalars that no data on the device decides.
void moveScalarsToHost(Operation *function);
/// Joins neighbouring kernels that work on the same rows, so that a row is read once.
void mergeRowKernels(Block &block);

/// Has the ranks tell each other of failed checks before they write to a donated argument. Returns
/// whether the run can be spoiled by the time of such a write.
bool spreadFailure(Device &device, Block &body);

/// This one also erases `op`.
void lowerLoops(Device &device, kernel::LoopsOp op);
/// For a kernel whose iterations may store to one place. It must hold no long reduction.
void lowerScatter(Device &device, kernel::LoopsOp op);
/// Lowers and erases both, if `first` fills the table of the scatter `second` and one kernel is
/// better for the two.
bool lowerFillAndScatter(Device &device, kernel::LoopsOp first, kernel::LoopsOp second);
void lowerScan(Device &device, kernel::ScanOp op);
/// Leaves `op` in place, in the form of an rt::MatmulHeader.
void lowerMatmul(Device &device, kernel::MatmulOp op);

struct Sort {
  Value keys;
  /// If null, each key is labelled with its position in its line.
  Value labels;
  Value sortedKeys, sortedLabels;
  Type element;
  rt::Lines lines;
  int64_t kept;
  bool isDescending;
};
void emitSort(Device &device, const Sort &sort);

/// A kernel that gives each thread a few neighbouring iterations of `parallel`, and has it run the
/// whole of `serial` for them.
void emitByElement(Device &device, kernel::LoopsOp op, ArrayRef<Loop> parallel,
                   ArrayRef<Loop> serial, bool isAtomic);

/// Builds a kernel.loops before another, from parts of its code.
class KernelCopy {
public:
  /// It runs over `loops`. One with a null index is new, and the others are the source's.
  KernelCopy(Device &device, ArrayRef<Loop> loops);

  Builder &getBuilder() { return b; }
  Value getIndex(size_t loop) { return body->getArgument(loop); }
  /// Says that a loop of the source which is not among `loops` stays at zero.
  void fixAtZero(Value loop);
  /// Copies the code that computes `value`.
  Value copy(Value value);
  /// The kernel's name for a value of the host's code.
  Value capture(Value outer);
  /// The kernel stores each iteration's `value` in order, in a new buffer.
  std::pair<kernel::LoopsOp, Value> finish(Value value);

private:
  Device &device;
  SmallVector<int64_t> sizes;
  Builder b;
  std::unique_ptr<Block> body;
  IRMapping copies;
  llvm::MapVector<Value, Value> captured;
};

} // namespace vmesh::cuda
