//===- DeviceMath.h - The host's functions that stand in for libdevice's --===//

#pragma once

#include "llvm/ADT/StringMap.h"

namespace vmesh::emu {

/// `name` is a function of libdevice, such as `__nv_expf`, or an approximate instruction, such as
/// `llvm.nvvm.ex2.approx.f32`. Null if it has no stand-in.
void *findDeviceMath(llvm::StringRef name);

/// What LLVM's host code calls to convert f16 and bf16. Not every C runtime has them.
llvm::StringMap<void *> getConversionRoutines();

} // namespace vmesh::emu
