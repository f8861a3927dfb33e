//===- FactoryOps.h - Tensors made from nothing ---------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h.inc"

namespace vmesh {

/// Every dim of the one result is a parallel factor.
Signature getFactorySignature(Operation *op);
/// The number in every element, if the tensor is written as that and has no placement. Else null.
Attribute getSplat(Value tensor);

} // namespace vmesh
