//===- Image.cpp - A module of kernels, compiled for the host on demand ---===//

#include "Image.h"

#include "DeviceMath.h"
#include "Intrinsics.h"
#include "Retarget.h"

#include "llvm/Bitcode/LLVMBitCodes.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

#include <list>

using namespace llvm;

namespace vmesh::emu {
namespace {

constexpr size_t kImagesKept = 16;

struct Jit {
  std::unique_ptr<orc::LLJIT> linker;
  std::unique_ptr<TargetMachine> machine;
  uint64_t numKernels = 0;
};

} // namespace

struct Image::State {
  std::string bytes;
  LLVMContext context;
  std::unique_ptr<Module> module;
  orc::ResourceTrackerSP code;
};

//===----------------------------------------------------------------------===//
// Loading
//===----------------------------------------------------------------------===//

/// The driver is given no size. Text ends in a zero, and bitcode needs the header that gives one.
static StringRef measure(const char *data) {
  if (std::strncmp(data, "\xDE\xC0\x17\x0B", 4) != 0)
    return data;
  return {data + support::endian::read32le(data + BWH_OffsetField),
          support::endian::read32le(data + BWH_SizeField)};
}

static Fault checkModule(const Module &module) {
  if (module.getTargetTriple().getArch() != Triple::nvptx64)
    return fail(CUDA_ERROR_NO_BINARY_FOR_GPU, "the image is for '{0}', and not for nvptx64",
                module.getTargetTriple().str());
  std::string problems;
  if (raw_string_ostream stream(problems); verifyModule(module, &stream))
    return fail(CUDA_ERROR_INVALID_IMAGE, "the image is not valid LLVM IR: {0}", problems);
  for (const GlobalVariable &variable : module.globals())
    if (variable.getAddressSpace() != kSharedAddressSpace && !variable.use_empty() &&
        !(variable.isConstant() && variable.hasInitializer()))
      return fail(CUDA_ERROR_NOT_SUPPORTED,
                  "the emulator has only constant and shared variables, and '{0}' is neither",
                  variable.getName());
  return checkCallees(module);
}

Image::Image() : state(std::make_unique<State>()) {}

Image::~Image() {
  if (state->code)
    consumeError(state->code->remove());
}

Fault Image::load(const void *data, std::shared_ptr<Image> &image) {
  static auto &kept = *new std::list<std::shared_ptr<Image>>;
  StringRef bytes = measure(static_cast<const char *>(data));
  auto same = find_if(kept, [&](const auto &other) { return other->state->bytes == bytes; });
  if (same != kept.end()) {
    kept.splice(kept.begin(), kept, same);
    image = kept.front();
    return {};
  }

  std::shared_ptr<Image> loaded(new Image);
  State &state = *loaded->state;
  state.bytes = bytes;
  SMDiagnostic diagnostic;
  state.module = parseIR(MemoryBufferRef(state.bytes, "image"), diagnostic, state.context);
  if (!state.module)
    return fail(CUDA_ERROR_NO_BINARY_FOR_GPU,
                "the emulator runs LLVM IR, and not cubins or PTX, and cannot read this image: {0}",
                diagnostic.getMessage());
  if (Fault fault = checkModule(*state.module))
    return fault;
  if (state.module->getDataLayout().isDefault())
    state.module->setDataLayout(state.module->getTargetTriple().computeDataLayout());
  image = kept.emplace_front(std::move(loaded));
  if (kept.size() > kImagesKept)
    kept.pop_back();
  return {};
}

Kernel *Image::findKernel(StringRef name) {
  Function *function = state->module->getFunction(name);
  if (!function || function->isDeclaration() ||
      function->getCallingConv() != CallingConv::PTX_Kernel)
    return nullptr;
  auto [entry, isNew] = kernels.try_emplace(name);
  if (isNew)
    entry->second = describeKernel(*function);
  return &entry->second;
}

//===----------------------------------------------------------------------===//
// Compiling
//===----------------------------------------------------------------------===//

/// The code is for the oldest CPU of the host's family, so every machine gives the same bits. It
/// is not optimised: most kernels of a test are launched once, and the hooks outweigh the rest.
static Expected<Jit *> getJit() {
  static Jit &jit = *new Jit;
  if (jit.linker)
    return &jit;
  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();
  orc::JITTargetMachineBuilder target{Triple(sys::getProcessTriple())};
  target.setCodeGenOptLevel(CodeGenOptLevel::None)
      .setRelocationModel(Reloc::PIC_)
      .setCodeModel(CodeModel::Small);
  if (llvm::Error error = target.createTargetMachine().moveInto(jit.machine))
    return error;
  if (llvm::Error error =
          orc::LLJITBuilder().setJITTargetMachineBuilder(target).create().moveInto(jit.linker))
    return error;
  orc::SymbolMap routines;
  for (const auto &[name, address] : getConversionRoutines())
    routines[jit.linker->mangleAndIntern(name)] = orc::ExecutorSymbolDef::fromPtr(address);
  cantFail(jit.linker->getMainJITDylib().define(orc::absoluteSymbols(std::move(routines))));
  return &jit;
}

static llvm::Error compileInto(orc::ResourceTrackerSP &code, const Function &source,
                               Kernel &kernel) {
  Jit *jit = nullptr;
  if (llvm::Error error = getJit().moveInto(jit))
    return error;
  std::string symbol = "kernel." + std::to_string(jit->numKernels++);
  std::unique_ptr<Module> module = retarget(source, symbol);
  module->setTargetTriple(jit->machine->getTargetTriple());
  module->setDataLayout(jit->machine->createDataLayout());

  auto object = orc::SimpleCompiler(*jit->machine)(*module);
  if (!object)
    return object.takeError();
  if (!code)
    code = jit->linker->getMainJITDylib().createResourceTracker();
  if (llvm::Error error = jit->linker->addObjectFile(code, std::move(*object)))
    return error;
  Expected<orc::ExecutorAddr> entry = jit->linker->lookup(symbol);
  if (!entry)
    return entry.takeError();
  for (GlobalVariable &constant : module->globals())
    kernel.constants.push_back({cantFail(jit->linker->lookup(constant.getName())).getValue(),
                                module->getDataLayout().getTypeAllocSize(constant.getValueType())});
  kernel.entry = entry->toPtr<void(const std::byte *)>();
  return llvm::Error::success();
}

Fault Image::compile(Kernel &kernel) {
  if (kernel.entry)
    return {};
  if (llvm::Error error =
          compileInto(state->code, *state->module->getFunction(kernel.name), kernel))
    return fail(CUDA_ERROR_NOT_SUPPORTED, "kernel '{0}' does not compile for the host: {1}",
                kernel.name, toString(std::move(error)));
  return {};
}

} // namespace vmesh::emu
