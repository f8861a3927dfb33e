//===- Phases.h - The runs of passes that the pipelines are made of -------===//

#pragma once

#include "mlir/Pass/PassManager.h"

namespace vmesh {

void addChecks(mlir::OpPassManager &passes, bool implicitReplication);
void addNormalization(mlir::OpPassManager &passes);
void addBatching(mlir::OpPassManager &passes, const std::string &fallback);
void addAlgebra(mlir::OpPassManager &passes, bool keepOrder);
void addPropagation(mlir::OpPassManager &passes);
void addPartitioning(mlir::OpPassManager &passes, bool strictCollectives);
void addLowering(mlir::OpPassManager &passes, bool isForGpu, const std::string &kernels);

} // namespace vmesh
