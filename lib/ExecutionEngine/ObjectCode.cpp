//===- ObjectCode.cpp - A function, compiled but not loaded ---------------===//

#include "vmesh/ExecutionEngine/ObjectCode.h"

#include "MachineCode.h"
#include "vmesh/Codegen/Symbols.h"
#include "vmesh/Dialect/VMesh/IR/MeshOps.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Specialize/Specialize.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/IR/Module.h"

namespace vmesh {

static Operation *findEntry(ModuleOp module, StringRef name) {
  if (auto function = module.lookupSymbol<func::FuncOp>(name); function && !function.isExternal())
    return function;
  Operation *lowered = module.lookupSymbol((kEntryPrefix + name).str());
  return lowered && lowered->hasAttr(kernel::EntryInfo::kAttrName) ? lowered : nullptr;
}

/// Null unless the module has been lowered for CUDA.
static Operation *findKernels(ModuleOp module) {
  Operation *kernels = module.lookupSymbol(kKernelsName);
  return kernels && kernels->hasTrait<OpTrait::SymbolTable>() ? kernels : nullptr;
}

FailureOr<Operation *> selectEntry(ModuleOp module, StringRef name,
                                   ArrayRef<Shape> argumentShapes) {
  Operation *entry = findEntry(module, name);
  if (!entry) {
    InFlightDiagnostic diag = emitError(module.getLoc())
                              << "the module defines no function @" << name;
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      if (function.isPublic())
        diag.attachNote(function.getLoc()) << "to run this, pass --entry " << function.getSymName();
    return diag;
  }
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    function == entry ? function.setPublic() : function.setPrivate();
  // Types name meshes too, and upstream does not count that as a use.
  for (MeshOp mesh : module.getOps<MeshOp>())
    mesh.setPublic();
  PassManager passes(module.getContext());
  passes.addPass(createSymbolDCEPass());
  if (failed(passes.run(module)))
    return failure();
  if (auto function = dyn_cast<func::FuncOp>(entry))
    if (failed(specialize(function, argumentShapes)))
      return failure();
  passes.clear();
  passes.addPass(createImportPass());
  if (failed(passes.run(module)))
    return failure();
  FunctionType type = getGlobalFunctionType(entry);
  if (failed(verifyTensorTypes(entry, type.getInputs())) ||
      failed(verifyTensorTypes(entry, type.getResults())))
    return failure();
  return entry;
}

FunctionType getGlobalFunctionType(Operation *entry) {
  if (std::optional<kernel::EntryInfo> info = kernel::EntryInfo::readFrom(entry))
    return info->type;
  return getGlobalType(cast<func::FuncOp>(entry));
}

static rt::EntryType getEntryType(Operation *entry) {
  kernel::EntryInfo info = *kernel::EntryInfo::readFrom(entry);
  rt::EntryType type;
  if (auto mesh = entry->getAttrOfType<FlatSymbolRefAttr>(kPerRankAttr))
    type.mesh = lookupMesh(entry, mesh).getShape();
  auto convert = [&](Type tensor) {
    ArrayType global = toArrayType(tensor);
    Placements placements(type.mesh.getNumAxes());
    if (auto sharded = dyn_cast<ShardedTensorType>(tensor))
      placements.assign(sharded.getPlacements());
    return rt::ShardedArrayType{global.element, {type.mesh, global.shape, placements}};
  };
  for (auto [index, argument] : llvm::enumerate(info.type.getInputs())) {
    type.arguments.push_back(convert(argument));
    type.isDonated.push_back(llvm::is_contained(info.donated, index));
  }
  for (auto [result, donor] : llvm::zip_equal(info.type.getResults(), info.donors)) {
    type.results.push_back(convert(result));
    type.donors.push_back(donor < 0 ? std::nullopt : std::optional<size_t>(donor));
  }
  type.arenaBytes = info.arenaBytes;
  return type;
}

static llvm::Expected<std::vector<std::string>>
emitObjects(ModuleOp module, llvm::TargetMachine &target, int64_t threads) {
  // What is left of vmesh's dialects describes the entry, and has no LLVM form.
  module.walk(
      [](LLVM::LLVMFuncOp function) { function->setDiscardableAttrs(ArrayRef<NamedAttribute>()); });
  for (MeshOp mesh : llvm::make_early_inc_range(module.getOps<MeshOp>()))
    mesh.erase();
  if (Operation *kernels = findKernels(module))
    kernels->erase();

  // A vector that is wider than a register would be passed in another way.
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    for (int64_t bits = 512; bits > cpu::getVectorUnit(target).bits; bits /= 2)
      if (function.getSymName().starts_with(cpu::getVectorMathPrefix(bits)))
        return llvm::createStringError("the module is lowered for a CPU with wider vectors than '" +
                                       target.getTargetCPU() + "'; start from an earlier stage");

  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(module, context);
  if (!code)
    return llvm::createStringError("the module has no form in LLVM IR");
  code->setDataLayout(target.createDataLayout());
  code->setTargetTriple(target.getTargetTriple());
  code->setPICLevel(llvm::PICLevel::BigPIC);
  return emitMachineCode(*code, target, threads);
}

SpmdOptions CompileOptions::getSpmd() const {
  SpmdOptions options = spmd;
  options.isForGpu = target != CompileTarget::Cpu;
  return options;
}

FailureOr<ObjectCode> compileToObject(ModuleOp module, StringRef name,
                                      const CompileOptions &options) {
  FailureOr<Operation *> source = selectEntry(module, name);
  if (failed(source))
    return failure();
  auto report = [loc = (*source)->getLoc()](llvm::Error error) -> LogicalResult {
    return emitError(loc) << llvm::toString(std::move(error));
  };
  auto target = cpu::createTargetMachine(options.cpu);
  if (!target)
    return report(target.takeError());
  bool isCuda = options.target != CompileTarget::Cpu;
  if (!isCuda && findKernels(module))
    return report(
        llvm::createStringError("the module is already lowered for CUDA; pass --target cuda"));
  if (isCuda && !findKernels(module) && isa<LLVM::LLVMFuncOp>(*source))
    return report(
        llvm::createStringError("the module is already lowered for the CPU; pass --target cpu"));

  ObjectCode object;
  if (!(*source)->hasAttr(kernel::EntryInfo::kAttrName))
    object.explanation.emplace();
  SpmdOptions spmd = options.getSpmd();
  PassManager toSpmd(module.getContext()), toArena(module.getContext()),
      toLlvm(module.getContext());
  buildSpmdPipeline(toSpmd, spmd);
  if (failed(toSpmd.run(module)))
    return failure();
  if (object.explanation)
    object.explanation->collectFallbacks(findEntry(module, name));
  buildMemoryPipeline(toArena, spmd);
  if (failed(toArena.run(module)))
    return failure();

  object.device = isCuda ? rt::DeviceKind::Cuda : rt::DeviceKind::Cpu;
  object.entrySymbol = (kEntryPrefix + name).str();
  object.type = getEntryType(findEntry(module, name));
  if (object.explanation) {
    auto entry = cast<func::FuncOp>(findEntry(module, name));
    FailureOr<Machine> machine = Machine::get(entry, spmd.getHardware());
    if (failed(machine))
      return failure();
    object.explanation->type = object.type;
    object.explanation->collect(entry, *machine, options.profiles);
  }
  if (options.onlyPlans)
    return object;

  if (isCuda)
    buildCudaPipeline(toLlvm, {options.cudaArchitectures,
                               options.target == CompileTarget::Cuda ? "fatbin" : "bitcode",
                               options.tf32, spmd.atomicScatter});
  else
    buildCpuPipeline(toLlvm, cpu::getVectorUnit(**target));
  if (failed(toLlvm.run(module)))
    return failure();
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (StringRef symbol = function.getSymName(); symbol.consume_front(kCustomCallPrefix))
      object.customCalls.push_back(symbol.str());
  llvm::Expected<std::vector<std::string>> files = emitObjects(module, **target, options.threads);
  if (!files)
    return report(files.takeError());
  object.files = std::move(*files);
  return object;
}

} // namespace vmesh
