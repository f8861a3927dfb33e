//===- Work.h - What an op on buffers reads, writes and costs -------------===//

#pragma once

#include "vmesh/Dialect/Kernel/IR/KernelDialect.h"

namespace vmesh::kernel {

struct Work {
  /// `op` stands in a function that takes buffers. A branch counts as both its sides, and a loop
  /// whose turns depend on data as one turn.
  explicit Work(Operation *op);

  /// The buffers from outside `op`. One that it writes is not listed as read.
  SmallVector<Value> reads, writes;
  /// A multiply-add is two. `halfFlops` are those of them that multiply f16 or bf16.
  double flops = 0, halfFlops = 0, flopsAgain = 0;
  /// Moved to and from memory.
  double bytes = 0;
  /// Whether it may fail, or does more than a function of its inputs would.
  bool keepsItsPlace = false;
  bool communicates = false;
};

/// Of a collective or a message.
struct Traffic {
  Traffic(Operation *op, const MeshShape &mesh);

  AxisSet axes;
  /// One rank's.
  Type input;
  /// By one rank, in a ring.
  double sentBytes;
};

/// Whether it is a branch or a loop around other steps.
inline bool holdsSteps(Operation *op) {
  return op->getNumRegions() > 0 && !op->hasTrait<OpTrait::IsIsolatedFromAbove>();
}
/// How often the steps in it run.
double getTurns(Operation *op);

int64_t getBytes(Value buffer);

} // namespace vmesh::kernel
