//===- StructuredKernelOps.h - A target's own kernels for structured ops --===//

#pragma once

#include "vmesh/Base/Routines.h"
#include "vmesh/Dialect/Kernel/IR/KernelOps.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h.inc"

namespace vmesh::kernel {

/// These have a stride for each loop of their kernel.
ArrayAttr toAttribute(MLIRContext *context, ArrayRef<Layout> layouts);
SmallVector<Layout> toLayouts(ArrayAttr attribute);

} // namespace vmesh::kernel
