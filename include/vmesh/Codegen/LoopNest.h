//===- LoopNest.h - The loops of a kernel, and how they walk memory -------===//

#pragma once

#include "vmesh/Codegen/LoopDependence.h"

namespace vmesh {

struct Loop {
  Value index;
  int64_t size;
  /// Outer loops that were merged into this one. Their indices are fixed at zero.
  SmallVector<Value, 2> absorbed;
};
using Nest = SmallVector<Loop>;

/// Of a kernel.loops, or of a reduction in one.
Nest getLoops(Operation *op);
SmallVector<int64_t> getSizes(ArrayRef<Loop> nest);
int64_t countIterations(ArrayRef<Loop> nest);
inline int64_t countTerms(kernel::ReductionOpInterface op) { return countElements(op.getSizes()); }

/// The value of the host's code for which an argument of a kernel stands.
Value getOuterValue(Value argument);

/// Holds until the kernel changes.
class NestAnalysis : public LoopDependence {
public:
  using LoopDependence::dependsOn;
  using LoopDependence::LoopDependence;

  bool dependsOn(Operation *effect, Value loop) const;

  /// Merges the neighbouring loops that the code cannot tell apart. Those of `alike` that have the
  /// sizes of `nest` get the same merges, so that they then compute the same positions.
  Nest collapse(ArrayRef<Loop> nest, ArrayRef<Nest> alike = {}) const;

  /// The loads in `root` that neither stay in place nor go in order along `loop`.
  int countScatteredLoads(Operation *root, Value loop) const;
  /// Whether neighbouring values of `outer` read neighbouring memory, and neighbouring terms do
  /// not.
  bool reducesColumns(kernel::ReductionOpInterface op, ArrayRef<Loop> outer) const;
};

} // namespace vmesh
