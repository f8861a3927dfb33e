//===- Intrinsics.h - The host's code for what a kernel calls -------------===//

#pragma once

#include "Fault.h"

#include "llvm/IR/Module.h"

namespace vmesh::emu {

/// Fails if the module calls something that it does not define, and that has no stand-in.
Fault checkCallees(const llvm::Module &module);

/// Replaces each call of an NVVM intrinsic or of libdevice. `checkCallees` must have passed.
void replaceCallees(llvm::Module &module);

} // namespace vmesh::emu
