//===- Target.cpp - The CPU that code is generated for --------------------===//

#include "vmesh/Codegen/CPU/Target.h"

#include "vmesh/Runtime/Library.h"

#include "llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/TargetSelect.h"

namespace vmesh::cpu {

using llvm::Expected;
using llvm::TargetMachine;

/// Loads glibc's libmvec, for code that runs in this process. From 2.35 on it has every function.
static bool hasVectorMath() {
  static const bool isComplete =
      llvm::sys::DynamicLibrary::getPermanentLibrary("libmvec.so.1")
          .getAddressOfSymbol((getVectorMathPrefix(128) + "2v_erfc").str().c_str());
  return isComplete;
}

llvm::StringRef getVectorMathPrefix(int64_t bits) {
  return bits == 512 ? "_ZGVeN" : bits == 256 ? "_ZGVdN" : "_ZGVbN";
}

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
  // Asking is what gets the process the tiles.
  if (builder->getTargetTriple().isX86() && !rt::hasCpuFeature("amx-bf16"))
    builder->getFeatures().AddFeature("-amx-bf16");
  hasVectorMath();
  auto host = builder->createTargetMachine();
  if (!host || cpu == "native")
    return host;

  const llvm::MCSubtargetInfo &known = *(*host)->getMCSubtargetInfo();
  auto [name, features] = cpu.split(',');
  if (name != "native" && !known.isCPUStringValid(name))
    return llvm::createStringError("LLVM knows no CPU called '" + name + "'");
  if (name != "native")
    builder->setCPU(name.str()).setFeatures("");
  llvm::SubtargetFeatures changes(features);
  for (const std::string &feature : changes.getFeatures()) {
    if (!llvm::SubtargetFeatures::hasFlag(feature) ||
        llvm::none_of(known.getAllProcessorFeatures(), [&](const llvm::SubtargetFeatureKV &x) {
          return feature.substr(1) == x.Key;
        }))
      return llvm::createStringError("'" + feature +
                                     "' is not + or - and a feature that LLVM knows");
    builder->getFeatures().AddFeature(feature);
  }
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
  VectorUnit unit{128, target.getTargetTriple().isAArch64() ? 32 : 16, streams};
  if (has(target, "avx"))
    unit.bits = 256;
  if (has(target, "avx512f")) {
    unit.bits = 512;
    unit.registers = 32;
    unit.bf16 = has(target, "amx-bf16")     ? Bf16Unit::Tiles
                : has(target, "avx512bf16") ? Bf16Unit::Pairs
                                            : Bf16Unit::None;
  }
  if (hasVectorMath())
    unit.mathBits = has(target, "avx2") ? unit.bits : 128;
  return unit;
}

llvm::Error checkRunsHere(const TargetMachine &target) {
  auto host = createTargetMachine("native");
  if (!host)
    return host.takeError();
  for (llvm::StringRef feature : {"sse4.2", "avx", "avx2", "fma", "fma4", "avx512f", "avx512vl",
                                  "avx512vbmi", "avx512bf16", "avx512fp16", "amx-bf16"})
    if (has(target, feature) && !has(**host, feature))
      return llvm::createStringError("code for '" + target.getTargetCPU() + "' needs " + feature +
                                     ", which this machine lacks");
  return llvm::Error::success();
}

} // namespace vmesh::cpu
