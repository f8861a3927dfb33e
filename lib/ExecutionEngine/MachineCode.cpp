//===- MachineCode.cpp - From LLVM IR to object files ---------------------===//

#include "MachineCode.h"

#include "vmesh/Codegen/LlvmPasses.h"
#include "vmesh/Codegen/Symbols.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Transforms/Utils/SplitModule.h"

namespace vmesh {

/// With fewer instructions than this in a file, cutting costs more than a thread saves.
constexpr int64_t kLeastInstructions = 5000;

/// The code is already vectorised, unrolled and hoisted, so a short clean-up is all that it needs.
static llvm::Expected<std::string> compile(llvm::Module &module, llvm::TargetMachine &target) {
  if (llvm::Error error =
          runLlvmPasses(module, target,
                        "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
                        "loop-mssa(loop-rotate,licm),instcombine<no-verify-fixpoint>,simplifycfg)"))
    return error;
  auto object = llvm::orc::SimpleCompiler(target)(module);
  if (!object)
    return object.takeError();
  return (*object)->getBuffer().str();
}

/// Threads can share neither a context nor a target machine.
static llvm::Expected<std::string> compileApart(llvm::StringRef bitcode,
                                                const llvm::TargetMachine &like) {
  llvm::LLVMContext context;
  auto module = llvm::parseBitcodeFile({bitcode, "piece"}, context);
  if (!module)
    return module.takeError();
  std::unique_ptr<llvm::TargetMachine> target(like.getTarget().createTargetMachine(
      like.getTargetTriple(), like.getTargetCPU(), like.getTargetFeatureString(), like.Options,
      like.getRelocationModel(), like.getCodeModel(), like.getOptLevel()));
  return compile(**module, *target);
}

llvm::Expected<std::vector<std::string>>
emitMachineCode(llvm::Module &module, llvm::TargetMachine &target, int64_t threads) {
  for (llvm::Function &function : module)
    if (!function.isDeclaration() && !function.getName().starts_with(kEntryPrefix))
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  if (llvm::Error error = runLlvmPasses(module, target, "globaldce,mergefunc"))
    return error;

  int64_t count = std::min(threads, module.getInstructionCount() / kLeastInstructions);
  if (count <= 1) {
    llvm::Expected<std::string> file = compile(module, target);
    if (!file)
      return file.takeError();
    return std::vector{std::move(*file)};
  }

  // Each file holds its bitcode until it is compiled.
  std::vector<std::string> files;
  llvm::SplitModule(
      module, count,
      [&](std::unique_ptr<llvm::Module> piece) {
        // The files may be loaded further apart than a direct reference reaches.
        for (llvm::GlobalValue &value : piece->global_values()) {
          value.setVisibility(llvm::GlobalValue::DefaultVisibility);
          value.setDSOLocal(value.hasLocalLinkage());
        }
        llvm::raw_string_ostream out(files.emplace_back());
        llvm::WriteBitcodeToFile(*piece, out);
      },
      /*PreserveLocals=*/false, /*RoundRobin=*/true);
  std::vector<std::string> errors(files.size());
  llvm::DefaultThreadPool pool(llvm::hardware_concurrency(count));
  for (size_t index = 0; index < files.size(); ++index)
    pool.async([&, index] {
      if (llvm::Error error = compileApart(files[index], target).moveInto(files[index]))
        errors[index] = llvm::toString(std::move(error));
    });
  pool.wait();
  for (const std::string &error : errors)
    if (!error.empty())
      return llvm::createStringError(error);
  return files;
}

} // namespace vmesh
