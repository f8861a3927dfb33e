//===- KeepFailures.cpp - Upstream's passes must not drop an error --------===//

#include "KeepFailures.h"

#include "vmesh/Dialect/Kernel/IR/KernelOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Transforms/Import/Import.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"

namespace vmesh {

/// The dialect is loaded if the module or the pipeline uses it. Otherwise this tool is mlir-opt.
static bool isSourceProgram(ModuleOp module) {
  return module.getContext()->getLoadedDialect<VMeshDialect>() &&
         llvm::any_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
           return !function.isExternal() && !function->hasAttr(kernel::EntryInfo::kAttrName);
         });
}

static int64_t countChecks(ModuleOp module) {
  int64_t count = 0;
  module.walk([&](CheckOp) { ++count; });
  return count;
}

namespace {

struct ImportFirst final : mlir::PassInstrumentation {
  void runBeforePass(mlir::Pass *pass, Operation *op) override {
    auto module = dyn_cast<ModuleOp>(op);
    if (!module || op->getParentOp() || pass->getArgument().starts_with("vmesh-") ||
        !isSourceProgram(module))
      return;
    // What cannot be imported yet may be just what the pass is there to rewrite.
    mlir::ScopedDiagnosticHandler silence(op->getContext(), [](Diagnostic &) { return success(); });
    OwningOpRef<ModuleOp> copy = module.clone();
    if (succeeded(importUpstreamOps(*copy)) && countChecks(*copy) > countChecks(module))
      module.getBodyRegion().takeBody(copy->getBodyRegion());
  }
};

} // namespace

void keepFailures(mlir::PassManager &passes) {
  passes.addInstrumentation(std::make_unique<ImportFirst>());
}

} // namespace vmesh
