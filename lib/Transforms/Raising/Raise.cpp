//===- Raise.cpp - Form the structured ops that several others add up to --===//
//
// Before and after: each op is in its core form.
//
// The patterns stand beside the ops that they make. They are not canonicalizations, since those
// would undo a decomposition, and would hide a product from algebra.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/ContractionOps.h"
#include "vmesh/Dialect/VMesh/IR/RaggedOps.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Normalize/Simplify.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace vmesh {

#define GEN_PASS_DEF_RAISEPASS
#include "vmesh/Passes.h.inc"

namespace {

struct RaisePass : impl::RaisePassBase<RaisePass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    addWideningPattern(patterns);
    addRaggedPatterns(patterns);
    // A factored sum must keep the ops that it is multiplied out from.
    SmallVector<Operation *> ops;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (llvm::is_contained({Role::Product, Role::Scatter}, getRoleOf(op)))
        ops.push_back(op);
      bool isClosed =
          isa<StructuredOpInterface>(op) && op->hasTrait<OpTrait::IsIsolatedFromAbove>();
      return isClosed ? WalkResult::skip() : WalkResult::advance();
    });
    bool changed = false;
    (void)applyOpPatternsGreedily(ops, std::move(patterns),
                                  GreedyRewriteConfig().enableFolding(false).setStrictness(
                                      GreedyRewriteStrictness::ExistingOps),
                                  &changed);
    if (!changed)
      return markAllAnalysesPreserved();
    for (auto function : getOperation().getOps<func::FuncOp>())
      simplify(function);
  }
};

} // namespace
} // namespace vmesh
