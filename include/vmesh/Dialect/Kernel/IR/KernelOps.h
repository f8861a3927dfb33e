//===- KernelOps.h - One rank's program as kernels on flat buffers --------===//

#pragma once

#include "vmesh/Dialect/Kernel/IR/KernelDialect.h"

#include "vmesh/Dialect/Kernel/IR/KernelInterfaces.h.inc"

#define GET_OP_CLASSES
#include "vmesh/Dialect/Kernel/IR/KernelOps.h.inc"

namespace vmesh::kernel {

/// On a function that takes buffers and has a budget to meet: no pass may trade memory for speed.
constexpr llvm::StringLiteral kTightAttr = "kernel.tight";

} // namespace vmesh::kernel
