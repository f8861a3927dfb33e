//===- LlvmPasses.cpp - Runs LLVM's optimiser -----------------------------===//

#include "vmesh/Codegen/LlvmPasses.h"

#include "llvm/Passes/PassBuilder.h"

namespace vmesh {

llvm::Error runLlvmPasses(llvm::Module &module, llvm::TargetMachine &target,
                          llvm::StringRef pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&target);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, pipeline))
    return error;
  passes.run(module, modules);
  return llvm::Error::success();
}

} // namespace vmesh
