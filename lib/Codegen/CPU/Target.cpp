//===- Target.cpp - The CPU that code is generated for --------------------===//

#include "vmesh/Codegen/CPU/Target.h"

#include "llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/Support/TargetSelect.h"

namespace vmesh::cpu {

using llvm::Expected;
using llvm::TargetMachine;

Expected<std::unique_ptr<TargetMachine>> createTargetMachine(llvm::StringRef cpu) {
  static const bool isMissing =
      llvm::InitializeNativeTarget() || llvm::InitializeNativeTargetAsmPrinter();
  if (isMissing)
    return llvm::createStringError("this LLVM cannot generate code for this machine");
  auto builder = llvm::orc::JITTargetMachineBuilder::detectHost();
  if (!builder)
    return builder.takeError();
  // The same object file is loaded into this process, or linked into a shared library.
  builder->setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
  auto host = builder->createTargetMachine();
  if (!host || cpu == "native")
    return host;
  if (!(*host)->getMCSubtargetInfo()->isCPUStringValid(cpu))
    return llvm::createStringError("LLVM knows no CPU called '" + cpu + "'");
  builder->setCPU(cpu.str()).setFeatures("");
  return builder->createTargetMachine();
}

static bool has(const TargetMachine &target, llvm::StringRef feature) {
  return target.getTargetTriple().isX86() &&
         target.getMCSubtargetInfo()->checkFeatures(("+" + feature).str());
}

VectorUnit getVectorUnit(const TargetMachine &target) {
  // On these a core waits longer for its streamed stores than for the reads that they save.
  bool streams =
      !llvm::is_contained({"skylake-avx512", "cascadelake", "cooperlake"}, target.getTargetCPU());
  if (has(target, "avx512f"))
    return {512, 32, streams};
  if (has(target, "avx"))
    return {256, 16};
  return {128, target.getTargetTriple().isAArch64() ? 32 : 16};
}

llvm::Error checkRunsHere(const TargetMachine &target) {
  auto host = createTargetMachine("native");
  if (!host)
    return host.takeError();
  for (llvm::StringRef feature : {"sse4.2", "avx", "avx2", "fma", "fma4", "avx512f", "avx512vl",
                                  "avx512vbmi", "avx512bf16", "avx512fp16"})
    if (has(target, feature) && !has(**host, feature))
      return llvm::createStringError("code for '" + target.getTargetCPU() + "' needs " + feature +
                                     ", which this machine lacks");
  return llvm::Error::success();
}

} // namespace vmesh::cpu
