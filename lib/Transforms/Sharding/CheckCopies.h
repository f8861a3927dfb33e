//===- CheckCopies.h - A rank checks every index that it uses -------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshOps.h"

namespace vmesh {

/// For a function in which every value has a placement. It changes only one that donates.
void checkCopies(func::FuncOp function);

} // namespace vmesh
