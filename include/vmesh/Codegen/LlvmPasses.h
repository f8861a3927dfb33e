//===- LlvmPasses.h - Runs LLVM's optimiser -------------------------------===//

#pragma once

#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"

namespace vmesh {

/// `pipeline` is as `opt -passes` takes it.
llvm::Error runLlvmPasses(llvm::Module &module, llvm::TargetMachine &target,
                          llvm::StringRef pipeline);

} // namespace vmesh
