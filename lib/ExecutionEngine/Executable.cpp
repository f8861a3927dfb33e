//===- Executable.cpp - A function, compiled in memory --------------------===//

#include "vmesh/ExecutionEngine/Executable.h"

#include "vmesh/Codegen/CPU/Symbols.h"
#include "vmesh/Passes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/ExecutionEngine/ExecutionEngine.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ExecutionEngine/Orc/Mangling.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"

namespace vmesh {

static Operation *findEntry(ModuleOp module, StringRef name) {
  if (auto function = module.lookupSymbol<func::FuncOp>(name); function && !function.isExternal())
    return function;
  Operation *lowered = module.lookupSymbol((cpu::kEntryPrefix + name).str());
  return lowered && lowered->hasAttr(kernel::EntryInfo::kAttrName) ? lowered : nullptr;
}

FailureOr<Operation *> selectEntry(ModuleOp module, StringRef name) {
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

ArrayType toArrayType(Type tensor) {
  auto shaped = cast<ShapedType>(tensor);
  return {*toElementType(shaped.getElementType()), shaped.getShape().vec()};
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

/// The code is already vectorised, unrolled and hoisted, so a short clean-up is all that it needs.
static llvm::Error optimise(llvm::Module &module, llvm::TargetMachine &target) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&target);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(
          passes, "globaldce,mergefunc,"
                  "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
                  "loop-mssa(loop-rotate,licm),instcombine<no-verify-fixpoint>,simplifycfg)"))
    return error;
  for (llvm::Function &function : module) {
    // MLIR's engine adds a wrapper for each function, which nothing here calls.
    if (!function.isDeclaration() && !function.getName().starts_with(cpu::kEntryPrefix))
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
  passes.run(module, modules);
  return llvm::Error::success();
}

static FailureOr<llvm::StringMap<void *>> resolveSymbols(ModuleOp module,
                                                         const CompileOptions &options) {
#define VMESH_SYMBOL(name) {#name, reinterpret_cast<void *>(&(name))}
  llvm::StringMap<void *> symbols = {
      VMESH_SYMBOL(vmesh_rt_seed),       VMESH_SYMBOL(vmesh_rt_index_in_group),
      VMESH_SYMBOL(vmesh_rt_launch),     VMESH_SYMBOL(vmesh_rt_fail),
      VMESH_SYMBOL(vmesh_rt_collective), VMESH_SYMBOL(vmesh_rt_custom_call),
      VMESH_SYMBOL(vmesh_rt_send),       VMESH_SYMBOL(vmesh_rt_receive),
      VMESH_SYMBOL(vmesh_rt_scan),       VMESH_SYMBOL(vmesh_rt_sort),
      VMESH_SYMBOL(vmesh_rt_is_running),
  };
#undef VMESH_SYMBOL
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    StringRef name = function.getSymName();
    if (!name.consume_front(cpu::kCustomCallPrefix))
      continue;
    vmesh_custom_call body = options.lookupSymbol ? options.lookupSymbol(name) : nullptr;
    if (!body)
      return emitError(function.getLoc())
             << "@" << name << " has no body, and no library has a C symbol of that name; pass "
             << "the one that does with --library";
    symbols[function.getSymName()] = reinterpret_cast<void *>(body);
  }
  return symbols;
}

Executable::Executable() = default;
Executable::~Executable() = default;

FailureOr<std::unique_ptr<Executable>> Executable::compile(ModuleOp module, StringRef name,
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
  if (llvm::Error error = cpu::checkRunsHere(**target))
    return report(std::move(error));

  std::unique_ptr<Executable> executable(new Executable);
  PassManager toSpmd(module.getContext()), toCpu(module.getContext());
  buildSpmdPipeline(toSpmd, options.spmd);
  buildCpuPipeline(toCpu, cpu::getVectorUnit(**target));
  if (failed(toSpmd.run(module)))
    return failure();
  executable->isExplained = !(*source)->hasAttr(kernel::EntryInfo::kAttrName);
  if (executable->isExplained)
    executable->explanation.collect(*source);
  if (failed(toCpu.run(module)))
    return failure();
  executable->explanation.type = getEntryType(findEntry(module, name));

  FailureOr<llvm::StringMap<void *>> symbols = resolveSymbols(module, options);
  if (failed(symbols))
    return failure();
  // What is left of vmesh's dialects describes the entry, and has no LLVM form.
  module.walk(
      [](LLVM::LLVMFuncOp function) { function->setDiscardableAttrs(ArrayRef<NamedAttribute>()); });
  for (MeshOp mesh : llvm::make_early_inc_range(module.getOps<MeshOp>()))
    mesh.erase();

  auto transformer = [&machine = **target](llvm::Module *code) { return optimise(*code, machine); };
  ExecutionEngineOptions engineOptions;
  engineOptions.transformer = transformer;
  auto engine = mlir::ExecutionEngine::create(module, engineOptions, std::move(*target));
  if (!engine)
    return report(engine.takeError());
  executable->engine = std::move(*engine);
  executable->engine->registerSymbols([&](llvm::orc::MangleAndInterner intern) {
    llvm::orc::SymbolMap map;
    for (const auto &[symbol, address] : *symbols)
      map[intern(symbol)] = {llvm::orc::ExecutorAddr::fromPtr(address),
                             llvm::JITSymbolFlags::Exported};
    return map;
  });
  auto address = executable->engine->lookup((cpu::kEntryPrefix + name).str());
  if (!address)
    return report(address.takeError());
  executable->program = {reinterpret_cast<rt::EntryFn>(*address), executable->explanation.type};
  return executable;
}

} // namespace vmesh
