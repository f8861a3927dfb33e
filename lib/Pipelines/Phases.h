//===- Phases.h - The runs of passes that the pipelines are made of -------===//

#pragma once

#include "vmesh/Interfaces/MLIR.h"
#include "vmesh/Pipelines/Options.h"

#include "mlir/Pass/PassManager.h"

namespace vmesh {

void addChecks(OpPassManager &passes, bool implicitReplication);
void addNormalization(OpPassManager &passes);
void addBatching(OpPassManager &passes, const std::string &fallback);
void addAlgebra(OpPassManager &passes, bool keepOrder);
void addPropagation(OpPassManager &passes, const SpmdOptions &options, double memoryPrice = 0);
void addPartitioning(OpPassManager &passes, bool strictCollectives);
void addLowering(OpPassManager &passes, bool isForGpu, const std::string &kernels);
void addArena(OpPassManager &passes, const SpmdOptions &options);

} // namespace vmesh
