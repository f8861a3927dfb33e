//===- SplitComplex.h - Complex tensors as tensors of pairs ---------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

/// Gives each complex tensor in the body of `function` a last dim of its two parts, which is how
/// it lies in memory. The ops must be core ops. The function's own type is left as it was.
void splitComplex(func::FuncOp function);

/// The types that the callee sees, which stay complex.
FunctionType getCalleeType(CustomCallOp call);

} // namespace vmesh
