//===- ImplicitReplication.h - A value with no placement may not meet a sharded one ===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

LogicalResult checkImplicitReplication(func::FuncOp function);
/// Marks every factory and argument, so that no rewrite can make the check fail later.
void markImplicitReplication(func::FuncOp function);

} // namespace vmesh
