//===- Forwarding.cpp - Letting a pattern look through a value ------------===//

#include "Forwarding.h"

namespace vmesh {

LogicalResult forwardInput(PatternRewriter &rewriter, Operation *op, Value input) {
  Value result = op->getResult(0);
  if (hasUnknownSize(op))
    return failure();
  if (result.getType() == input.getType()) {
    rewriter.replaceOp(op, input);
    return success();
  }
  auto takesAnyType = [](OpOperand &use) {
    return isa<SignatureOpInterface>(use.getOwner()) || getRoleOf(use.getOwner()) == Role::Identity;
  };
  // Between two builtin types there is no difference, so `input` is sharded if `result` is not.
  if (!isUnplaced(result) || llvm::none_of(result.getUses(), takesAnyType))
    return failure();
  rewriter.replaceUsesWithIf(result, input, takesAnyType);
  return success();
}

} // namespace vmesh
