//===- Executable.cpp - A function, compiled in memory --------------------===//

#include "vmesh/ExecutionEngine/Executable.h"

#include "vmesh/Codegen/Symbols.h"
#include "vmesh/ExecutionEngine/InstalledGpus.h"
#include "vmesh/Runtime/CudaAbi.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace vmesh {

namespace orc = llvm::orc;

static llvm::StringMap<void *> getRuntimeSymbols() {
#define VMESH_SYMBOL(name)                                                                         \
  {                                                                                                \
    #name, reinterpret_cast<void *>(&(name))                                                       \
  }
  return {
      VMESH_SYMBOL(vmesh_rt_seed),
      VMESH_SYMBOL(vmesh_rt_index_in_group),
      VMESH_SYMBOL(vmesh_rt_launch),
      VMESH_SYMBOL(vmesh_rt_fail),
      VMESH_SYMBOL(vmesh_rt_collective),
      VMESH_SYMBOL(vmesh_rt_custom_call),
      VMESH_SYMBOL(vmesh_rt_send),
      VMESH_SYMBOL(vmesh_rt_receive),
      VMESH_SYMBOL(vmesh_rt_scan),
      VMESH_SYMBOL(vmesh_rt_sort),
      VMESH_SYMBOL(vmesh_rt_select),
      VMESH_SYMBOL(vmesh_rt_transform),
      VMESH_SYMBOL(vmesh_rt_matrices),
      VMESH_SYMBOL(vmesh_rt_mark),
      VMESH_SYMBOL(vmesh_rt_is_running),
      VMESH_SYMBOL(vmesh_rt_must_stop),
#ifdef VMESH_HAVE_CUDA
      VMESH_SYMBOL(vmesh_rt_cuda_status),
      VMESH_SYMBOL(vmesh_rt_cuda_check),
      VMESH_SYMBOL(vmesh_rt_cuda_launch),
      VMESH_SYMBOL(vmesh_rt_cuda_matmul),
      VMESH_SYMBOL(vmesh_rt_cuda_matmul_tf32),
      VMESH_SYMBOL(vmesh_rt_cuda_routine),
      VMESH_SYMBOL(vmesh_rt_cuda_constant),
      VMESH_SYMBOL(vmesh_rt_cuda_read),
      VMESH_SYMBOL(vmesh_rt_cuda_custom_call),
#endif
  };
#undef VMESH_SYMBOL
}

static std::string describeMissingBody(StringRef name) {
  return ("@" + name + " has no body, and no library has a C symbol of that name; pass the one " +
          "that does with --library")
      .str();
}

/// Returns the address of the entry.
static llvm::Expected<orc::ExecutorAddr> link(orc::LLJIT &jit, const ObjectCode &object,
                                              const llvm::StringMap<void *> &symbols) {
  orc::SymbolMap map;
  for (const auto &[name, address] : symbols)
    map[jit.mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(address),
                                      llvm::JITSymbolFlags::Exported};
  if (llvm::Error error = jit.getMainJITDylib().define(orc::absoluteSymbols(std::move(map))))
    return error;
  for (const std::string &file : object.files)
    if (llvm::Error error = jit.addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(file)))
      return error;
  return jit.lookup(object.entrySymbol);
}

Executable::Executable() = default;
Executable::~Executable() = default;

Result<std::unique_ptr<Executable>> Executable::load(const ObjectCode &object,
                                                     const SymbolLookup &lookupSymbol) {
  llvm::StringMap<void *> symbols = getRuntimeSymbols();
  if (object.device == rt::DeviceKind::Cuda && !symbols.contains("vmesh_rt_cuda_launch"))
    return Error{
        "this build of vmesh runs code only on the CPU; install the CUDA toolkit and NCCL, "
        "and build it again"};
  for (const std::string &name : object.customCalls) {
    vmesh_custom_call body = lookupSymbol ? lookupSymbol(name) : nullptr;
    if (!body)
      return Error{describeMissingBody(name)};
    symbols[(kCustomCallPrefix + name).str()] = reinterpret_cast<void *>(body);
  }

  // This also registers the host's target with LLVM, and gets the process what its code may use.
  if (auto host = cpu::createTargetMachine("native"); !host)
    return Error{llvm::toString(host.takeError())};
  // The code has no static constructors, and so needs no platform.
  auto jit = orc::LLJITBuilder().setPlatformSetUp(orc::setUpInactivePlatform).create();
  if (!jit)
    return Error{llvm::toString(jit.takeError())};
  llvm::Expected<orc::ExecutorAddr> entry = link(**jit, object, symbols);
  if (!entry)
    return Error{llvm::toString(entry.takeError())};

  std::unique_ptr<Executable> executable(new Executable);
  executable->jit = std::move(*jit);
  executable->program = {entry->toPtr<rt::EntryFn>(), object.type, object.device};
  executable->explanation = object.explanation;
  return executable;
}

FailureOr<std::unique_ptr<Executable>> Executable::compile(ModuleOp module, StringRef name,
                                                           const CompileOptions &given) {
  CompileOptions options = given;
  if (options.target == CompileTarget::Cuda && options.cudaArchitectures.empty())
    options.cudaArchitectures = listInstalledCudaArchitectures();
  FailureOr<ObjectCode> object = compileToObject(module, name, options);
  if (failed(object))
    return failure();
  auto emitErrorAt = [&](const Twine &symbol) {
    return emitError(module.lookupSymbol(symbol.str())->getLoc());
  };
  auto target = cpu::createTargetMachine(options.cpu);
  if (llvm::Error error = target ? cpu::checkRunsHere(**target) : target.takeError())
    return emitErrorAt(object->entrySymbol) << llvm::toString(std::move(error));
  for (const std::string &callee : object->customCalls)
    if (!options.lookupSymbol || !options.lookupSymbol(callee))
      return emitErrorAt(kCustomCallPrefix + callee) << describeMissingBody(callee);

  Result<std::unique_ptr<Executable>> executable = load(*object, options.lookupSymbol);
  if (!executable)
    return emitErrorAt(object->entrySymbol) << executable.getError().message;
  return std::move(*executable);
}

} // namespace vmesh
