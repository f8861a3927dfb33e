//===- DecomposeStructured.cpp - Take apart the ops that a target has no kernel for ===//
//
// Before: each function is one rank's program, or has no mesh.
// After:  the target has a kernel for each structured op that is left.
//
//===----------------------------------------------------------------------===//

#include "Targets.h"
#include "vmesh/Dialect/Kernel/IR/KernelDialect.h"
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Lowering/Rewrites/RankPrograms.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Normalize/Simplify.h"
#include "vmesh/Transforms/Normalize/ToCore.h"

namespace vmesh {

#define GEN_PASS_DEF_DECOMPOSESTRUCTUREDPASS
#include "vmesh/Passes.h.inc"

/// Returns whether there was an op to rewrite.
static bool rewrite(func::FuncOp function, const Target &target) {
  SmallVector<std::pair<Operation *, const TargetKernel *>> chosen;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (const TargetKernel *found = target.findRewrite(op))
      chosen.emplace_back(op, found);
    return isa<kernel::RoutineOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  for (auto [op, found] : chosen) {
    // An earlier one may have taken over a part of what made this one fit.
    if (target.findRewrite(op))
      found->build(op, [](Value) { return true; });
    if (op->use_empty())
      op->erase();
  }
  return !chosen.empty();
}

namespace {

struct DecomposeStructuredPass : impl::DecomposeStructuredPassBase<DecomposeStructuredPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<SmallVector<func::FuncOp>> functions = getRankPrograms(getOperation());
    std::optional<Target> target = Target::get(gpu, kernels, getOperation().getLoc());
    if (failed(functions) || !target)
      return signalPassFailure();
    for (func::FuncOp function : *functions) {
      bool isRewritten = rewrite(function, *target);
      if (decomposeWhere(function,
                         [&](StructuredOpInterface op) { return !target->findKernel(op); }) ||
          isRewritten)
        simplify(function);
    }
  }
};

} // namespace
} // namespace vmesh
