//===- SumsOfSquares.h - A variance across ranks, in one reading ----------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshOps.h"

namespace vmesh {

void sumSquaresBeforeCollectives(func::FuncOp function);

} // namespace vmesh
