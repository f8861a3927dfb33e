//===- Fit.h - Fit kernels on buffers into a budget -----------------------===//

#pragma once

#include "vmesh/Pipelines/Options.h"
#include "vmesh/Transforms/Placement/Hardware.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace vmesh {

struct Budget {
  /// A failure is a diagnostic.
  static FailureOr<Budget> get(func::FuncOp function, const SpmdOptions &options);

  Machine machine;
  double bytes;
  /// Whether the user gave it, so that it must be met.
  bool isHard;
};

/// Of a module's functions: the sum of their times, and the most bytes that any holds on a rank.
struct Fit {
  bool fits = true;
  double seconds = 0, bytes = 0;
  /// Before anything was computed again.
  double plainSeconds = 0, plainBytes = 0;
  /// If it misses a hard budget, the error.
  std::optional<Diagnostic> refusal;
};

/// Takes functions on buffers, and leaves them so. Whether one fits is judged on a copy with its
/// arena planned. One that misses the device's memory is only put in a better order.
FailureOr<Fit> fitIntoBudget(ModuleOp module, const SpmdOptions &options);
std::unique_ptr<Pass> createFitPass(const SpmdOptions &options);

/// Runs passes on a module that is in no other, as a trial does.
LogicalResult runApart(ModuleOp module, function_ref<void(OpPassManager &)> addPasses);

} // namespace vmesh
