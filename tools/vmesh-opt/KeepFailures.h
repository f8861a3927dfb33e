//===- KeepFailures.h - Upstream's passes must not drop an error ----------===//

#pragma once

#include "mlir/Pass/PassManager.h"

namespace vmesh {

/// To upstream, an arith.divsi by zero or a tensor.extract out of range is undefined, so its passes
/// drop, fold and hoist such ops. In a vmesh program they are errors. This has `passes` import a
/// program that holds one, which makes its check an op, before any of upstream's passes sees it.
void keepFailures(mlir::PassManager &passes);

} // namespace vmesh
