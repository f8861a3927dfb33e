//===- Forwarding.h - Letting a pattern look through a value --------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

/// Lets the users of `op`, which does nothing to `input`, read `input`, as far as its type allows.
LogicalResult forwardInput(PatternRewriter &rewriter, Operation *op, Value input);

} // namespace vmesh
