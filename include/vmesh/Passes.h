//===- Passes.h - Creating and registering the passes ---------------------===//

#pragma once

#include "vmesh/Dialect/Kernel/IR/KernelDialect.h"

#include "mlir/Pass/Pass.h"

namespace vmesh {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "vmesh/Passes.h.inc"

} // namespace vmesh
