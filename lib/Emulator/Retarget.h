//===- Retarget.h - Turns a kernel for NVPTX into a function for the host -===//

#pragma once

#include "Kernel.h"

#include "llvm/IR/Module.h"

namespace vmesh::emu {

/// All but the members of `Kernel` that compiling sets.
Kernel describeKernel(const llvm::Function &kernel);

/// A module with no target. Its function `symbol` is a `Kernel::entry`, and it exports each
/// constant under a name that starts with `symbol`.
std::unique_ptr<llvm::Module> retarget(const llvm::Function &kernel, const std::string &symbol);

constexpr unsigned kSharedAddressSpace = 3;

} // namespace vmesh::emu
