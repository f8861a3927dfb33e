//===- HalfScatters.h - Scatters into f16 and bf16 that accumulate in f32 -===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshOps.h"

namespace vmesh {

/// `function` is one rank's program.
void widenScatters(func::FuncOp function);

} // namespace vmesh
