//===- SelectKernels.cpp - Replace structured ops with a target's kernels -===//
//
// Before: each function is one rank's program, or has no mesh.
// After:  each op for which the target has a kernel is a kernel.on_buffers, with the ops that lay
//         out its operands and results around it.
//
// Ops go in order, so that what stands between two products is done once, as the first one stores.
//
//===----------------------------------------------------------------------===//

#include "Targets.h"
#include "vmesh/Dialect/Kernel/IR/KernelDialect.h"
#include "vmesh/Lowering/Rewrites/RankPrograms.h"
#include "vmesh/Passes.h"

#include "mlir/IR/Iterators.h"

namespace vmesh {

#define GEN_PASS_DEF_SELECTKERNELSPASS
#include "vmesh/Passes.h.inc"

static void selectKernels(func::FuncOp function, const Target &target) {
  auto isStoredAnyway = [&](Value value) {
    auto op = value.getDefiningOp<ElementalOpInterface>();
    return !op || target.findKernel(op) ||
           (op.getElementCost() == ElementCost::Expensive && !value.hasOneUse());
  };
  SmallVector<std::pair<Operation *, const TargetKernel *>> chosen;
  function.walk([&](Operation *op) {
    if (const TargetKernel *kernel = target.findKernel(op))
      chosen.emplace_back(op, kernel);
  });
  if (chosen.empty())
    return;
  function->setAttr(kernel::kSelectedAttr, UnitAttr::get(function.getContext()));
  for (auto [op, kernel] : chosen)
    kernel->build(op, isStoredAnyway);
  function.getBody().walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isa<VMeshDialect>(op->getDialect()) && isOpTriviallyDead(op))
      op->erase();
  });
}

namespace {

struct SelectKernelsPass : impl::SelectKernelsPassBase<SelectKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<SmallVector<func::FuncOp>> functions = getRankPrograms(getOperation());
    std::optional<Target> target = Target::get(gpu, kernels, getOperation().getLoc());
    if (failed(functions) || !target)
      return signalPassFailure();
    for (func::FuncOp function : *functions)
      selectKernels(function, *target);
  }
};

} // namespace
} // namespace vmesh
