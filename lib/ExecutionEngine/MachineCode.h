//===- MachineCode.h - From LLVM IR to object files -----------------------===//

#pragma once

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

#include <string>
#include <vector>

namespace vmesh {

/// Cleans `module` up and compiles it. A large one is cut into at most `threads` files, which are
/// compiled side by side, and must be linked together.
llvm::Expected<std::vector<std::string>>
emitMachineCode(llvm::Module &module, llvm::TargetMachine &target, int64_t threads);

} // namespace vmesh
