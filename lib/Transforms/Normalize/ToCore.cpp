//===- ToCore.cpp - Rewrite ops in the forms that the compiler handles ----===//
//
// Before: every size is known.
// After:  no composite is left, and every other op is in its core form. So none is random, and none
//         broadcasts its operands. Structured ops stay whole.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Transforms/Normalize/ToCore.h"

#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"
#include "vmesh/Passes.h"

namespace vmesh {

#define GEN_PASS_DEF_TOCOREPASS
#include "vmesh/Passes.h.inc"

using Rewrite = function_ref<std::optional<SmallVector<Value>>(Operation *, Builder &)>;

/// Replaces each op for which `rewrite` builds others. Those come next in the block, and are
/// rewritten in their turn. Returns whether there was one.
static bool rewriteOps(Block &block, Block::iterator position, Block::iterator end,
                       Rewrite rewrite) {
  bool changed = false;
  while (position != end) {
    Operation *op = &*position++;
    Builder b(op->getLoc(), &block, position);
    if (std::optional<SmallVector<Value>> values = rewrite(op, b)) {
      for (auto [result, value] : llvm::zip_equal(op->getResults(), *values))
        result.replaceAllUsesWith(Expr(b, value).withType(result.getType()));
      position = std::next(op->getIterator());
      op->erase();
      changed = true;
      continue;
    }
    for (Region &region : op->getRegions())
      for (Block &inner : region)
        changed |= rewriteOps(inner, inner.begin(), inner.end(), rewrite);
  }
  return changed;
}

static bool rewriteOps(Operation *root, Rewrite rewrite) {
  bool changed = false;
  for (Region &region : root->getRegions())
    for (Block &block : region)
      changed |= rewriteOps(block, block.begin(), block.end(), rewrite);
  return changed;
}

static std::optional<SmallVector<Value>> toCore(Operation *op, Builder &b) {
  if (isInCoreForm(op))
    return std::nullopt;
  return cast<CoreFormOpInterface>(op).toCoreForm(b);
}

SmallVector<Value> buildDecomposition(StructuredOpInterface op) {
  Builder b(op.getLoc(), op->getBlock(), std::next(op->getIterator()));
  // It follows the results through the rewriting.
  Operation *holder = UnrealizedConversionCastOp::create(b, TypeRange(), op.decompose(b));
  rewriteOps(*op->getBlock(), std::next(op->getIterator()), holder->getIterator(), toCore);
  SmallVector<Value> results(holder->getOperands());
  holder->erase();
  return results;
}

bool decomposeWhere(Operation *root, function_ref<bool(StructuredOpInterface)> isChosen) {
  return rewriteOps(root, [&](Operation *op, Builder &b) -> std::optional<SmallVector<Value>> {
    auto structured = dyn_cast<StructuredOpInterface>(op);
    if (structured && isInCoreForm(op) && isChosen(structured))
      return structured.decompose(b);
    return toCore(op, b);
  });
}

namespace {

struct ToCorePass : impl::ToCorePassBase<ToCorePass> {
  void runOnOperation() override {
    if (failed(verifySizesAreKnown(getOperation())))
      return signalPassFailure();
    if (!rewriteOps(getOperation(), toCore))
      markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace vmesh
