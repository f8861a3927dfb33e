//===- DecomposeStructured.cpp - Take apart the ops that a target has no kernel for ===//
//
// Before: each function is one rank's program, or has no mesh.
// After:  the target has a kernel for each structured op that is left.
//
//===----------------------------------------------------------------------===//

#include "Targets.h"
#include "vmesh/Lowering/Rewrites/RankPrograms.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Normalize/Simplify.h"
#include "vmesh/Transforms/Normalize/ToCore.h"

namespace vmesh {

#define GEN_PASS_DEF_DECOMPOSESTRUCTUREDPASS
#include "vmesh/Passes.h.inc"

namespace {

struct DecomposeStructuredPass : impl::DecomposeStructuredPassBase<DecomposeStructuredPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<SmallVector<func::FuncOp>> functions = getRankPrograms(getOperation());
    std::optional<Target> target = Target::get(gpu, kernels, getOperation().getLoc());
    if (failed(functions) || !target)
      return signalPassFailure();
    for (func::FuncOp function : *functions)
      if (decomposeWhere(function,
                         [&](StructuredOpInterface op) { return !target->findKernel(op); }))
        simplify(function);
  }
};

} // namespace
} // namespace vmesh
