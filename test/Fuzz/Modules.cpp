//===- Modules.cpp - The parser and the passes, as targets ----------------===//

#include "Targets.h"
#include "vmesh/Pipelines/ParserLimits.h"
#include "vmesh/Pipelines/Pipelines.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/MemoryBufferRef.h"
#include "llvm/Support/xxhash.h"

namespace vmesh::fuzz {

/// The first since it was cleared.
static std::string firstError;

/// A context keeps every type and attribute that it has seen, and a new one is slow to make. It
/// also keeps resources, and renames one that comes again. No earlier module may be alive.
static MLIRContext &getContext(bool mustBeNew) {
  constexpr int kInputsPerContext = 1000;
  static std::optional<MLIRContext> context;
  static int inputs = 0;
  if (inputs++ % kInputsPerContext == 0 || mustBeNew) {
    DialectRegistry registry;
    registerDialects(registry);
    context.emplace(registry, MLIRContext::Threading::DISABLED);
    context->printOpOnDiagnostic(false);
    context->getDiagEngine().registerHandler([](Diagnostic &said) {
      if (said.getSeverity() == DiagnosticSeverity::Error && firstError.empty())
        firstError = said.str();
    });
  }
  return *context;
}

static OwningOpRef<ModuleOp> parse(const std::string &source, bool hasResources = false) {
  MLIRContext &context = getContext(hasResources);
  firstError.clear();
  return findParserLimit(source) ? nullptr : parseSourceString<ModuleOp>(source, &context);
}

static std::string print(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

bool tryParser(StringRef text) {
  if (isBytecode(llvm::MemoryBufferRef(text, "")))
    return false;
  bool hasResources = text.contains("resource");
  OwningOpRef<ModuleOp> module = parse(text.str(), hasResources);
  if (!module)
    return true;
  std::string printed = print(*module), bytecode;
  llvm::raw_string_ostream out(bytecode);
  if (failed(writeBytecodeToFile(*module, out)))
    reportFault("no bytecode: " + firstError);
  module = nullptr;
  for (const std::string *stored : {&printed, &bytecode}) {
    OwningOpRef<ModuleOp> again = parse(*stored, hasResources);
    if (!again || print(*again) != printed)
      reportFault(Twine(stored == &printed ? "text" : "bytecode") +
                  " does not give the module back: " + firstError);
  }
  return true;
}

namespace {

/// The pass manager's own verifier would make such a fault look like a refusal.
struct VerifyEachPass : PassInstrumentation {
  void runAfterPass(Pass *pass, Operation *op) override {
    if (!isa<ModuleOp>(op) || succeeded(verify(op)))
      return;
    // It is the verifier that refuses a tensor which padding or a batch has taken past the limit.
    if (!StringRef(firstError).ends_with("more than 2^48 elements"))
      reportFault(pass->getArgument() + " leaves a module that does not verify: " + firstError);
    signalPassFailure(pass);
  }
};

} // namespace

static void runPipeline(ModuleOp module, const std::string &pipeline) {
  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  passes.addInstrumentation(std::make_unique<VerifyEachPass>());
  if (failed(parsePassPipeline(pipeline, passes)))
    reportFault("there is no pipeline " + pipeline);
  if (failed(passes.run(module)) && firstError.empty())
    reportFault(pipeline + " fails with no error");
}

bool tryPasses(StringRef text) {
  static const std::string kToSpmd = "vmesh-to-spmd{implicit-replication=true}";
  static const std::vector<std::string> kPipelines = {
      "vmesh-to-cpu{vector-bits=256 vector-registers=16}",
      "vmesh-to-cpu{implicit-replication=true vector-bits=512 vector-registers=32}",
      kToSpmd +
          ",vmesh-to-kernels{gpu=true},vmesh-map-to-gpu,vmesh-plan-memory,vmesh-generate-cuda",
      "canonicalize,cse," + kToSpmd + ",canonicalize,vmesh-to-kernels",
  };
  static const std::vector<std::string> kPasses = {"vmesh-specialize",
                                                   "vmesh-import",
                                                   "vmesh-inline",
                                                   "vmesh-check-rules",
                                                   "vmesh-make-explicit",
                                                   "vmesh-to-core",
                                                   "vmesh-batch",
                                                   "vmesh-fold",
                                                   "vmesh-unmerge-dims",
                                                   "vmesh-reorder-sums",
                                                   "vmesh-raise",
                                                   "vmesh-decompose-splits",
                                                   "vmesh-print-signatures",
                                                   "vmesh-place",
                                                   "vmesh-check-copies",
                                                   "vmesh-localize",
                                                   "vmesh-refuse-collectives",
                                                   "vmesh-expand-chunks",
                                                   "vmesh-combine-all-reduces",
                                                   "vmesh-expand-sums",
                                                   "vmesh-open-black-boxes",
                                                   "vmesh-decompose-structured",
                                                   "vmesh-widen-scatters",
                                                   "vmesh-hoist-squares",
                                                   "vmesh-select-kernels",
                                                   "vmesh-bufferize",
                                                   "vmesh-map-to-gpu",
                                                   "vmesh-tile-kernels",
                                                   "vmesh-plan-memory",
                                                   "vmesh-generate-cpu",
                                                   "vmesh-generate-cuda",
                                                   "vmesh-check",
                                                   "vmesh-decompose",
                                                   "vmesh-eliminate-vmap",
                                                   "vmesh-reassociate",
                                                   "vmesh-propagate-sharding",
                                                   "vmesh-partition",
                                                   "vmesh-to-kernels",
                                                   "vmesh-assemble-cuda{format=bitcode}"};
  [[maybe_unused]] static const bool kIsRegistered =
      (registerPassesAndPipelines(), registerCanonicalizer(), registerCSE(), true);

  if (isBytecode(llvm::MemoryBufferRef(text, "")))
    return false;
  OwningOpRef<ModuleOp> module = parse(text.str());
  if (!module)
    return false;
  // By the text, so that a saved input does the same again. A pass may also run out of its order.
  uint64_t choice = llvm::xxh3_64bits(text);
  OwningOpRef<ModuleOp> copy = module->clone();
  runPipeline(*copy, kPasses[choice % kPasses.size()]);
  firstError.clear();
  runPipeline(*module, kPipelines[choice % kPipelines.size()]);
  return true;
}

} // namespace vmesh::fuzz
