//===- vmesh-opt.cpp - mlir-opt, with vmesh's dialects and passes ---------===//

#include "KeepFailures.h"
#include "OutputFiles.h"
#include "SourceModule.h"
#include "ToolProcess.h"
#include "vmesh/Pipelines/Pipelines.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/WithColor.h"

using namespace vmesh;

/// Unlike mlir-opt's, a failure leaves the old file, which may be the input.
static LogicalResult writeOutput(const std::string &path,
                                 function_ref<LogicalResult(raw_ostream &)> make) {
  if (path == "-")
    return make(llvm::outs());
  OutputFiles files;
  Status status = files.open(path);
  std::string contents;
  llvm::raw_string_ostream out(contents);
  if (status && failed(make(out)))
    return failure();
  if (status)
    status = files.write(0, {contents});
  if (status)
    status = files.commit();
  if (!status)
    llvm::WithColor::error(llvm::errs(), "vmesh-opt") << status.getError().message << "\n";
  return success(static_cast<bool>(status));
}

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
  setVersionPrinter();
  auto [inputPath, outputPath] =
      registerAndParseCLIOptions(argc, argv, "The vmesh optimizer\n", registry);

  MlirOptMainConfig given = MlirOptMainConfig::createFromCLOptions(), config = given;
  if (given.shouldShowDialects() || given.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, inputPath, outputPath, registry));

  ToolProcess tool("vmesh-opt", argc, argv);
  // The flag holds for whichever passes follow, so the marks go on before the first of them.
  config.setPassPipelineSetupFn([&](PassManager &passes) {
    if (implicitReplication)
      buildSpmdPipeline(passes, {.implicitReplication = true}, Stage::Checked);
    keepFailures(passes);
    return given.setupPassPipeline(passes);
  });
  std::unique_ptr<llvm::MemoryBuffer> input = readSource(inputPath, llvm::errs());
  if (!input)
    return EXIT_FAILURE;
  return tool.finish(writeOutput(outputPath, [&](raw_ostream &out) {
    return MlirOptMain(out, std::move(input), registry, config);
  }));
}
