//===- Compiler.cpp - The C API's compiler --------------------------------===//
//
// Each run parses the text again, in a context of its own, so that nothing of MLIR outlives a call
// and compilers on different threads share nothing.
//
//===----------------------------------------------------------------------===//

#include "vmesh-c/compiler.h"

#include "Objects.h"
#include "Report.h"
#include "vmesh/Passes.h"
#include "vmesh/Pipelines/ParserLimits.h"
#include "vmesh/Runtime/Handles.h"
#include "vmesh/Transforms/Specialize/Specialize.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/Threading.h"

#include <atomic>

using namespace vmesh;

// NOLINTNEXTLINE(readability-identifier-naming)
struct vmesh_compiler {
  std::string text, name, entry = "main";
  CompileOptions options;
  std::vector<std::string> shapes, names;
  std::string output, report = capi::Report().toJson();
  /// Always a literal.
  std::atomic<const char *> step = "";
};

static vmesh_error *refuse(const Twine &message) { return rt::wrap(Error{message.str()}); }

vmesh_error *vmesh_compiler_create(const char *text, int64_t size, const char *name,
                                   vmesh_compiler **compiler) {
  if (!text || size < 0 || !name || !compiler)
    return refuse("a compiler needs a text, a name, and a place to be put");
  *compiler = new vmesh_compiler{{text, static_cast<size_t>(size)}, name};
  return nullptr;
}

void vmesh_compiler_free(vmesh_compiler *compiler) { delete compiler; }

static vmesh_error *setFlag(bool &flag, StringRef option, StringRef value) {
  if (value != "true" && value != "false")
    return refuse(option + " must be true or false, but is '" + value + "'");
  flag = value == "true";
  return nullptr;
}

static std::vector<std::string> splitAtCommas(StringRef text) {
  SmallVector<StringRef> parts;
  text.split(parts, ',', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
  return {parts.begin(), parts.end()};
}

vmesh_error *vmesh_compiler_set(vmesh_compiler *compiler, const char *option, const char *value) {
  if (!compiler || !option || !value)
    return refuse("the compiler, the option or its value is NULL");
  SpmdOptions &spmd = compiler->options.spmd;
  StringRef name = option;
  if (name == "implicit-replication")
    return setFlag(spmd.implicitReplication, name, value);
  if (name == "strict-collectives")
    return setFlag(spmd.strictCollectives, name, value);
  if (name == "keep-order")
    return setFlag(spmd.keepOrder, name, value);
  if (name == "atomic-scatter")
    return setFlag(spmd.atomicScatter, name, value);
  if (name == "takes-least")
    return setFlag(spmd.takesLeast, name, value);
  if (name == "profile")
    return setFlag(compiler->options.profiles, name, value);
  if (name == "plan-only")
    return setFlag(compiler->options.onlyPlans, name, value);
  if (name == "memory") {
    if (Result<int64_t> bytes = parseBytes(value); !bytes)
      return rt::wrap(bytes.getError());
    spmd.memory = value;
  } else if (name == "hardware") {
    if (Result<Hardware> hardware = Hardware::parse(value); !hardware)
      return rt::wrap(hardware.getError());
    spmd.hardware = value;
  } else if (name == "name") {
    compiler->names.emplace_back(value);
  } else if (name == "entry") {
    compiler->entry = value;
  } else if (name == "shapes") {
    compiler->shapes = splitAtCommas(value);
  } else if (name == "architectures") {
    compiler->options.cudaArchitectures = splitAtCommas(value);
  } else if (name == "tf32") {
    compiler->options.tf32 = splitAtCommas(value);
  } else if (name == "fallback") {
    if (!llvm::is_contained<StringRef>({"warn", "ignore", "error"}, value))
      return refuse("fallback must be warn, ignore or error, but is '" + Twine(value) + "'");
    spmd.fallback = value;
  } else if (name == "target") {
    Result<CompileTarget> target = capi::parseTarget(value);
    if (!target)
      return rt::wrap(target.getError());
    compiler->options.target = *target;
  } else {
    return refuse("there is no option '" + name + "'");
  }
  return nullptr;
}

/// Keeps `step` at the name of the pass that is running on the module.
static void followPasses(ModuleOp module, std::atomic<const char *> &step) {
  module.getContext()->registerActionHandler(
      [module, &step](function_ref<void()> transform, const tracing::Action &action) mutable {
        const auto *pass = dyn_cast<PassExecutionAction>(&action);
        if (!pass || pass->getOp() != module || pass->getPass().getArgument().empty())
          return transform();
        step = pass->getPass().getArgument().data();
        transform();
        if (module.getOps<func::FuncOp>().empty())
          step = "generating machine code";
      });
}

static LogicalResult giveShapes(ModuleOp module, const vmesh_compiler &compiler,
                                capi::Report &report) {
  if (compiler.shapes.empty()) {
    auto entry = module.lookupSymbol<func::FuncOp>(compiler.entry);
    if (entry && llvm::any_of(entry.getArgumentTypes(), [](Type t) { return hasUnknownSize(t); }))
      report.noteThatShapesAreNeeded();
    return success();
  }
  FailureOr<std::vector<Shape>> shapes = parseShapes(compiler.shapes, module.getLoc());
  return failure(failed(shapes) || failed(selectEntry(module, compiler.entry, *shapes)));
}

static void nameArguments(ModuleOp module, const vmesh_compiler &compiler) {
  if (auto entry = module.lookupSymbol<func::FuncOp>(compiler.entry))
    for (auto [argument, name] : llvm::zip(entry.getArguments(), compiler.names))
      if (!name.empty())
        argument.setLoc(
            NameLoc::get(StringAttr::get(module.getContext(), name), argument.getLoc()));
}

static vmesh_error *run(vmesh_compiler *compiler,
                        function_ref<LogicalResult(ModuleOp, capi::Report &)> makeOutput) {
  if (!compiler)
    return refuse("the compiler is NULL");
  compiler->output.clear();
  compiler->step = "parsing";

  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  capi::Report report;
  context.getDiagEngine().registerHandler([&](Diagnostic &said) { report.addDiagnostic(said); });
  OwningOpRef<ModuleOp> module;
  if (std::optional<ParserLimit> hazard = findParserLimit(compiler->text))
    emitError(FileLineColLoc::get(&context, compiler->name, hazard->line, hazard->column),
              hazard->message);
  else
    module = parseSourceString<ModuleOp>(compiler->text, &context, compiler->name);
  if (module) {
    followPasses(*module, compiler->step);
    nameArguments(*module, *compiler);
  }
  bool isMade = module && succeeded(giveShapes(*module, *compiler, report)) &&
                succeeded(makeOutput(*module, report));

  compiler->report = report.toJson();
  compiler->step = "";
  return isMade ? nullptr : refuse(report.getText());
}

vmesh_error *vmesh_compiler_compile(vmesh_compiler *compiler) {
  return run(compiler, [&](ModuleOp module, capi::Report &report) {
    report.noteMeshes(module);
    compiler->options.threads = llvm::hardware_concurrency().compute_thread_count();
    FailureOr<ObjectCode> object = compileToObject(module, compiler->entry, compiler->options);
    if (failed(object))
      return failure();
    report.addObject(*object, compiler->options.profiles);
    if (!compiler->options.onlyPlans)
      compiler->output = capi::serialize(*object);
    return success();
  });
}

static LogicalResult lowerTo(StringRef stage, ModuleOp module, const vmesh_compiler &compiler) {
  if (stage == "llvm")
    return compileToObject(module, compiler.entry, compiler.options);
  if (failed(selectEntry(module, compiler.entry)))
    return failure();
  PassManager passes(module.getContext());
  buildSpmdPipeline(passes, compiler.options.getSpmd(),
                    stage == "batched"   ? Stage::Batched
                    : stage == "sharded" ? Stage::Sharded
                                         : Stage::PerRank);
  return passes.run(module);
}

vmesh_error *vmesh_compiler_print(vmesh_compiler *compiler, const char *stage) {
  StringRef name = stage;
  if (!llvm::is_contained<StringRef>({"batched", "sharded", "spmd", "llvm"}, name))
    return refuse("the stage must be batched, sharded, spmd or llvm, but is '" + name + "'");
  return run(compiler, [&](ModuleOp module, capi::Report &) {
    if (failed(lowerTo(name, module, *compiler)))
      return failure();
    llvm::raw_string_ostream out(compiler->output);
    module.print(out);
    return success();
  });
}

double vmesh_machine_memory() { return getMemoryLimit(); }

const char *vmesh_compiler_step(const vmesh_compiler *compiler) { return compiler->step; }

const char *vmesh_compiler_output(const vmesh_compiler *compiler, int64_t *size) {
  if (size)
    *size = std::ssize(compiler->output);
  return compiler->output.c_str();
}

const char *vmesh_compiler_report(const vmesh_compiler *compiler) {
  return compiler->report.c_str();
}
