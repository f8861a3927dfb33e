//===- Contraction.h - What the ways to emit a kernel.contract share ------===//

#pragma once

#include "Panels.h"

namespace vmesh::cpu {

struct Contraction {
  using enum kernel::ContractOp::Group;

  Contraction(CodeBuilder &b, kernel::ContractOp op, const KernelFrame &frame, VectorUnit unit);

  int64_t countLoops(size_t group);
  /// For vmesh_rt_launch.
  double countWork();
  void fixBatch(Value matrix);
  /// Makes results of the sums of `row` from the column `first` on, and stores those before `end`,
  /// which may be null.
  void storeSums(Value sums, Value row, Value first, Value end, bool addsUp);

  CodeBuilder &b;
  kernel::ContractOp op;
  const KernelFrame &frame;
  VectorUnit unit;
  Type element;
  int64_t m, n, k;
  /// Within a task, the batch is fixed.
  Source lhs, rhs, extras, out;
};

KernelSize emitPacked(const Contraction &contraction);

/// Whether both operands run along the depth, and one has too few lines to repay packing the other.
bool prefersDots(Contraction contraction);
KernelSize emitDots(const Contraction &contraction);

} // namespace vmesh::cpu
