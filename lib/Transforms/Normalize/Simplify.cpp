//===- Simplify.cpp - Canonicalize, merge and drop ops --------------------===//

#include "vmesh/Transforms/Normalize/Simplify.h"

#include "vmesh/Passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace vmesh {

#define GEN_PASS_DEF_FOLDPASS
#include "vmesh/Passes.h.inc"

void simplify(Operation *root) {
  MLIRContext *context = root->getContext();
  RewritePatternSet patterns(context);
  for (RegisteredOperationName name : context->getRegisteredOperations())
    if (isa<VMeshDialect>(name.getDialect()))
      name.getCanonicalizationPatterns(patterns, context);
  // Stopping short of a fixed point leaves a correct program.
  (void)applyPatternsGreedily(root, std::move(patterns),
                              GreedyRewriteConfig().setUseTopDownTraversal().enableFolding(false));
  IRRewriter rewriter(context);
  DominanceInfo dominance(root);
  eliminateCommonSubExpressions(rewriter, dominance, root);
}

namespace {

struct FoldPass : impl::FoldPassBase<FoldPass> {
  void runOnOperation() override { simplify(getOperation()); }
};

} // namespace
} // namespace vmesh
