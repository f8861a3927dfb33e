//===- Plan.h - Batch, place and partition, within a budget ---------------===//

#pragma once

#include "vmesh/Interfaces/MLIR.h"
#include "vmesh/Pipelines/Options.h"

#include "mlir/Pass/Pass.h"

namespace vmesh {

/// Takes a module from its core form to `last`, which is Sharded or PerRank.
std::unique_ptr<Pass> createPlanPass(const SpmdOptions &options, Stage last);

} // namespace vmesh
