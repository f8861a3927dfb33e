//===- Simplify.h - Canonicalize, merge and drop ops ----------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

void simplify(Operation *root);

} // namespace vmesh
