//===- vmesh-opt.cpp - mlir-opt, with vmesh's dialects and passes ---------===//

#include "SourceModule.h"
#include "vmesh/Passes.h"
#include "vmesh/Pipelines/Pipelines.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace vmesh;

int main(int argc, char **argv) {
  // Not a global: in a wheel all the tools share one library, and another has this flag too.
  llvm::cl::opt<bool> implicitReplication(
      "implicit-replication",
      llvm::cl::desc("Treat every factory and argument as marked implicit_replication"));
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllPasses();
  registerDialects(registry);
  registerPassesAndPipelines();
  auto [inputPath, outputPath] =
      registerAndParseCLIOptions(argc, argv, "The vmesh optimizer\n", registry);

  MlirOptMainConfig given = MlirOptMainConfig::createFromCLOptions(), config = given;
  if (given.shouldShowDialects() || given.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, inputPath, outputPath, registry));

  llvm::InitLLVM init(argc, argv);
  // The flag holds for whichever passes follow, so the marks go on before the first of them.
  config.setPassPipelineSetupFn([&](PassManager &passes) {
    if (implicitReplication)
      passes.addPass(createCheckPass({.implicitReplication = true}));
    return given.setupPassPipeline(passes);
  });
  std::unique_ptr<llvm::MemoryBuffer> input = readSource(inputPath, llvm::errs());
  if (!input)
    return EXIT_FAILURE;
  std::string problem;
  std::unique_ptr<llvm::ToolOutputFile> output = openOutputFile(outputPath, &problem);
  if (!output) {
    llvm::errs() << problem << "\n";
    return EXIT_FAILURE;
  }
  if (failed(MlirOptMain(output->os(), std::move(input), registry, config)))
    return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
}
