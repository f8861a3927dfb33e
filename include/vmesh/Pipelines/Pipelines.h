//===- Pipelines.h - The passes, in order ---------------------------------===//
//
// Each pass leaves alone what is already past it, so a pipeline takes a module at any stage.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Codegen/CPU/Target.h"
#include "vmesh/Codegen/GPU/Target.h"
#include "vmesh/Interfaces/MLIR.h"
#include "vmesh/Pipelines/Options.h"

#include "mlir/Pass/PassManager.h"

namespace vmesh {

void buildSpmdPipeline(OpPassManager &passes, const SpmdOptions &options,
                       Stage last = Stage::PerRank);
/// From one rank's program to kernels, with each temporary in its place in the arena.
void buildMemoryPipeline(OpPassManager &passes, const SpmdOptions &options);
/// From there to the LLVM dialect.
void buildCpuPipeline(OpPassManager &passes, cpu::VectorUnit unit);
/// The same, with the image of the kernels as a constant.
void buildCudaPipeline(OpPassManager &passes, const cuda::TargetOptions &target);

/// The dialects that a module may hold at any stage.
void registerDialects(DialectRegistry &registry);
/// Gives the passes and the pipelines their command-line flags.
void registerPassesAndPipelines();

} // namespace vmesh
