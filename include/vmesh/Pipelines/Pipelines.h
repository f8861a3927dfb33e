//===- Pipelines.h - The passes, in order ---------------------------------===//
//
// Each pass leaves alone what is already past it, so a pipeline takes a module at any stage.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Codegen/CPU/Target.h"
#include "vmesh/Codegen/GPU/Target.h"
#include "vmesh/Interfaces/MLIR.h"

#include "mlir/Pass/PassManager.h"

namespace vmesh {

struct SpmdOptions {
  bool implicitReplication = false;
  /// warn, ignore or error.
  std::string fallback = "warn";
  bool strictCollectives = false;
  /// Compute each sum of products as it is written, and not in the cheapest order.
  bool keepOrder = false;
};

/// How far a source module is taken.
enum class Stage : uint8_t { Checked, Core, Batched, Sharded, PerRank };

void buildSpmdPipeline(OpPassManager &passes, const SpmdOptions &options,
                       Stage last = Stage::PerRank);
/// From one rank's program to the LLVM dialect. `kernels` says which structured ops get the
/// target's own: auto, always or never.
void buildCpuPipeline(OpPassManager &passes, cpu::VectorUnit unit, const std::string &kernels);
/// The same, with the image of the kernels as a constant.
void buildCudaPipeline(OpPassManager &passes, const cuda::TargetOptions &target,
                       const std::string &kernels);

/// The dialects that a module may hold at any stage.
void registerDialects(DialectRegistry &registry);
/// Gives the passes and the pipelines their command-line flags.
void registerPassesAndPipelines();

} // namespace vmesh
