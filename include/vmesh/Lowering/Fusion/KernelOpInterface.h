//===- KernelOpInterface.h - Ops that get kernels of their own ------------===//

#pragma once

#include "vmesh/Interfaces/MLIR.h"

namespace vmesh {

class BufferLowering;

/// The argument of `describeReads`.
class Reads {
public:
  virtual ~Reads() = default;

  /// It needs `tensor` in memory. With `mayOverwrite`, its result can take that buffer if nothing
  /// reads the tensor later.
  virtual void fromBuffer(Value tensor, bool mayOverwrite = false) = 0;
  /// A kernel runs over the elements of `tensors`, which have one shape, and may compute them as it
  /// goes. Dim `i` of each of `others` follows dim `dims[i]` of those.
  virtual void byElement(ValueRange tensors, ValueRange others = {},
                         ArrayRef<int64_t> dims = {}) = 0;
};

} // namespace vmesh

#include "vmesh/Lowering/Fusion/KernelOpInterface.h.inc"
