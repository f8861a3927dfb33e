//===- Phases.cpp - The runs of passes that the pipelines are made of -----===//

#include "Phases.h"

#include "vmesh/Passes.h"

namespace vmesh {

void addChecks(OpPassManager &passes, bool implicitReplication) {
  passes.addPass(createImportPass());
  passes.addPass(createInlinePass());
  passes.addPass(createCheckRulesPass({implicitReplication}));
}

void addNormalization(OpPassManager &passes) {
  passes.addPass(createMakeExplicitPass());
  passes.addPass(createToCorePass());
}

void addBatching(OpPassManager &passes, const std::string &fallback) {
  passes.addPass(createBatchPass({fallback}));
  passes.addPass(createToCorePass());
}

void addAlgebra(OpPassManager &passes, bool keepOrder) {
  passes.addPass(createFoldPass());
  passes.addPass(createUnmergeDimsPass());
  if (!keepOrder) {
    passes.addPass(createReorderSumsPass());
    passes.addPass(createDeferRoundingPass());
  }
  passes.addPass(createRaisePass());
}

void addPropagation(OpPassManager &passes, const SpmdOptions &options, double memoryPrice) {
  passes.addPass(createDecomposeSplitsPass());
  passes.addPass(createPlacePass({options.getHardware(), memoryPrice, options.strictCollectives}));
}

void addPartitioning(OpPassManager &passes, bool strictCollectives) {
  passes.addPass(createCheckCopiesPass());
  passes.addPass(createLocalizePass());
  if (strictCollectives)
    passes.addPass(createRefuseCollectivesPass());
  passes.addPass(createExpandChunksPass());
  passes.addPass(createCombineAllReducesPass());
}

void addLowering(OpPassManager &passes, bool isForGpu, const std::string &kernels) {
  passes.addPass(createToCorePass());
  passes.addPass(createOpenBlackBoxesPass());
  passes.addPass(createRaisePass());
  passes.addPass(createDecomposeStructuredPass({isForGpu, kernels}));
  passes.addPass(createNarrowUpdatesPass());
  passes.addPass(createWidenScattersPass());
  passes.addPass(createHoistSquaresPass());
  passes.addPass(createSelectKernelsPass({isForGpu, kernels}));
  passes.addPass(createBufferizePass({isForGpu}));
}

void addArena(OpPassManager &passes, const SpmdOptions &options) {
  passes.addPass(options.isForGpu ? createMapToGpuPass({options.atomicScatter})
                                  : createTileKernelsPass());
  passes.addPass(createPlanMemoryPass());
}

} // namespace vmesh
