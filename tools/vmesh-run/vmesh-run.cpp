//===- vmesh-run.cpp - Compiles a module in memory, and runs it -----------===//

#include "Files.h"
#include "Narrowing.h"
#include "SourceModule.h"
#include "ToolProcess.h"
#include "Worlds.h"
#include "vmesh/Emulator/Emulator.h"
#include "vmesh/ExecutionEngine/Executable.h"
#include "vmesh/Reference/Interpreter.h"
#include "vmesh/Runtime/GlobalCall.h"

#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/WithColor.h"

#include <chrono>

using namespace vmesh;

namespace {

class Runner {
public:
  Runner(const Flags &flags, Processes &processes, ModuleOp module)
      : flags(flags), processes(processes), module(module), loc(module.getLoc()), inputs(processes),
        outputs(processes) {}

  LogicalResult run() {
    FailureOr<std::vector<Shape>> shapes = readUnknownShapes();
    if (failed(shapes))
      return failure();
    FailureOr<Operation *> selected = selectEntry(module, flags.entry, *shapes);
    if (failed(selected))
      return failure();
    entry = *selected;
    loc = entry->getLoc();
    type = getGlobalFunctionType(entry);
    if (failed(loadLibraries()))
      return failure();
    return flags.target == Target::Reference ? interpret() : compileAndRun();
  }

private:
  template <typename T>
  LogicalResult check(const Result<T> &result) const {
    return result ? success() : emitError(loc) << result.getError().message;
  }

  /// The shapes of the inputs, if the function has a `?` in an argument.
  FailureOr<std::vector<Shape>> readUnknownShapes() {
    std::vector<Shape> shapes;
    auto function = module.lookupSymbol<func::FuncOp>(flags.entry);
    if (!function || llvm::none_of(function.getArgumentTypes(),
                                   [](Type argument) { return hasUnknownSize(argument); }))
      return shapes;
    for (const std::string &path : flags.inputs) {
      Result<ArrayType> stored = Inputs::readType(path);
      if (!stored)
        return emitError(function.getLoc())
               << "cannot read the shape of '" << path << "': " << stored.getError().message;
      shapes.push_back(stored->shape);
    }
    return shapes;
  }

  LogicalResult loadLibraries() {
    for (const std::string &path : flags.libraries) {
      // A bare name would be looked for everywhere but here.
      llvm::SmallString<256> resolved;
      if (llvm::sys::fs::real_path(path, resolved))
        resolved = path;
      std::string problem;
      libraries.push_back(llvm::sys::DynamicLibrary::getLibrary(resolved.c_str(), &problem));
      if (!libraries.back().isValid())
        return emitError(loc) << "cannot load '" << path << "': " << problem;
    }
    return success();
  }

  vmesh_custom_call lookupSymbol(StringRef name) {
    for (llvm::sys::DynamicLibrary library : libraries)
      if (void *address = library.getAddressOfSymbol(name.str().c_str()))
        return reinterpret_cast<vmesh_custom_call>(address);
    return nullptr;
  }

  LogicalResult openFiles() {
    if (flags.inputs.size() != type.getNumInputs())
      return emitError(loc) << "@" << flags.entry << " takes " << type.getNumInputs()
                            << " argument(s), but got " << flags.inputs.size() << " --input";
    if (!flags.outputs.empty() && flags.outputs.size() != type.getNumResults())
      return emitError(loc) << "@" << flags.entry << " gives " << type.getNumResults()
                            << " result(s), but got " << flags.outputs.size() << " --output";
    for (auto [path, argument] : llvm::zip_equal(flags.inputs, type.getInputs())) {
      ArrayType wanted = toArrayType(argument);
      Result<ElementType> stored = inputs.open(path, wanted);
      if (failed(check(stored)))
        return failure();
      if (rounds(*stored, wanted.element) && processes.isFirst())
        llvm::WithColor::note(llvm::errs(), path)
            << "its " << getName(*stored) << " is rounded to " << getName(wanted.element) << "\n";
    }
    for (auto [path, result] : llvm::zip(flags.outputs, type.getResults()))
      if (failed(check(outputs.open(path, toArrayType(result)))))
        return failure();
    return outputs.share();
  }

  /// `getResult` gives a whole array or a sharded one.
  LogicalResult deliver(auto getResult) {
    for (size_t index = 0; index < type.getNumResults(); ++index)
      if (failed(check(outputs.deliver(index, getResult(index)))) || failed(processes.meet()))
        return failure();
    return check(outputs.commit());
  }

  /// Makes the first call, and then the timed ones. `prepare` is left out of the time.
  LogicalResult callRepeatedly(function_ref<LogicalResult()> call,
                               function_ref<LogicalResult()> prepare) {
    using Clock = std::chrono::steady_clock;
    if (failed(call()))
      return failure();
    std::vector<double> times;
    while (times.size() < flags.repeat) {
      if (failed(prepare()))
        return failure();
      Clock::time_point start = Clock::now();
      if (failed(call()))
        return failure();
      times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    }
    llvm::sort(times);
    if (!times.empty() && processes.isFirst())
      llvm::outs() << llvm::format("median %.3f ms, least %.3f ms, over %zu calls\n",
                                   times[times.size() / 2], times.front(), times.size());
    return success();
  }

  bool wantsExplanation() const { return flags.explain || !flags.explainHtml.empty(); }

  LogicalResult explain(const Explanation *explanation) {
    if (!explanation)
      return emitError(loc) << "--explain needs the module from before --vmesh-to-kernels";
    if (!processes.isFirst())
      return success();
    if (flags.explain)
      explanation->printText(llvm::outs());
    if (flags.explainHtml.empty())
      return success();
    std::string page;
    llvm::raw_string_ostream out(page);
    explanation->printHtml(out);
    if (flags.explainHtml == "-") {
      llvm::outs() << page;
      return success();
    }
    OutputFiles files;
    return failure(failed(check(files.open(flags.explainHtml))) ||
                   failed(check(files.write(0, {page}))) || failed(check(files.commit())));
  }

  LogicalResult interpret() {
    auto function = dyn_cast<func::FuncOp>(entry);
    if (!function || entry->hasAttr("kernel.entry") || wantsExplanation())
      return emitError(loc) << "the reference runs the global program, with no ranks to explain "
                               "and no compiled code; use --target cpu";
    // The checks inline and mark, and the interpreter must see the module as it was written.
    OwningOpRef<ModuleOp> copy = module.clone();
    PassManager checks(copy->getContext());
    buildSpmdPipeline(checks, {.implicitReplication = flags.implicitReplication}, Stage::Checked);
    if (failed(checks.run(*copy)) || failed(openFiles()))
      return failure();
    reference::Options options{flags.seed, [&](StringRef name) { return lookupSymbol(name); }};
    FailureOr<std::vector<Array>> results;
    auto call = [&]() -> LogicalResult {
      return results = reference::run(function, inputs.getArrays(), options);
    };
    return failure(failed(callRepeatedly(call, [] { return success(); })) ||
                   failed(deliver([&](size_t index) -> Array & { return (*results)[index]; })));
  }

  LogicalResult compileAndRun() {
    CompileOptions options = flags.getOptions(getCompileTarget(flags));
    options.lookupSymbol = [&](StringRef name) { return lookupSymbol(name); };
    // Processes must reach one plan, and their machines may differ.
    if (processes.isAlone() && options.target == CompileTarget::Cpu)
      options.spmd.hardware =
          "shared-memory=" + std::to_string(getMemoryLimit()) + "," + options.spmd.hardware;
    auto executable = Executable::compile(module, flags.entry, options);
    if (failed(executable))
      return failure();
    if (wantsExplanation()) {
      if (failed(explain((*executable)->getExplanation())))
        return failure();
      // A plan can be read without any data.
      if (flags.inputs.empty() && flags.outputs.empty() && type.getNumInputs() > 0)
        return success();
    }
    return failure(failed(openFiles()) || failed(runProgram((*executable)->getProgram())));
  }

  LogicalResult runProgram(const rt::Program &program) {
    if (failed(processes.meet()))
      return failure();
    Result<std::unique_ptr<rt::World>> world = createWorld(flags, processes, program.type.mesh);
    if (failed(check(world)))
      return failure();
    Result<rt::GlobalCall> call = rt::GlobalCall::create(**world, program);
    auto loadArguments = [&](bool onlyDonated) {
      for (size_t index = 0; index < type.getNumInputs(); ++index)
        if ((!onlyDonated || program.type.isDonated[index]) &&
            failed(check(inputs.load(index, call->getArgument(index)))))
          return failure();
      return processes.meet();
    };
    auto runOnce = [&] {
      Status status = call->run(flags.seed);
      // The message starts with its own location.
      if (!status)
        processes.errors() << status.getError().message << "\n";
      return success(static_cast<bool>(status));
    };
    return failure(failed(check(call)) || failed(loadArguments(/*onlyDonated=*/false)) ||
                   failed(callRepeatedly(runOnce, [&] { return loadArguments(true); })) ||
                   failed(deliver([&](size_t index) { return call->getResult(index); })));
  }

  const Flags &flags;
  Processes &processes;
  ModuleOp module;
  /// Lowering replaces the entry function, but not its location or its global type.
  Operation *entry = nullptr;
  Location loc;
  FunctionType type;
  SmallVector<llvm::sys::DynamicLibrary> libraries;
  Inputs inputs;
  Outputs outputs;
};

} // namespace

/// The first process reads the module for all, since mpirun gives standard input to it alone.
static std::unique_ptr<llvm::MemoryBuffer> readModule(const Flags &flags, Processes &processes) {
  std::unique_ptr<llvm::MemoryBuffer> file;
  if (processes.isFirst()) {
    file = readSource(flags.module, processes.errors());
    if (!file || processes.isAlone())
      return file;
  }
  std::string name = file ? file->getBufferIdentifier().str() : "";
  std::string text = file ? file->getBuffer().str() : "";
  if (failed(processes.share(name)) || failed(processes.share(text)))
    return nullptr;
  return llvm::MemoryBuffer::getMemBufferCopy(text, name);
}

static LogicalResult runModule(const Flags &flags, Processes &processes) {
  Status ready = usesProcesses(flags) ? processes.joinMpi() : Status();
  if (ready)
    ready = checkWorldFlags(flags);
  if (!ready) {
    llvm::WithColor::error(processes.errors(), "vmesh-run") << ready.getError().message << "\n";
    return failure();
  }
  std::unique_ptr<llvm::MemoryBuffer> text = readModule(flags, processes);
  if (!text)
    return failure();
  SourceModule source(std::move(text), processes.errors());
  LogicalResult outcome = source.get() ? Runner(flags, processes, source.get()).run() : failure();
  llvm::outs().flush();
  if (flags.traffic && succeeded(outcome) && processes.isFirst())
    llvm::errs() << emu::getCounters().str();
  return outcome;
}

int main(int argc, char **argv) {
  ToolProcess tool("vmesh-run", argc, argv);
  Flags flags;
  setVersionPrinter();
  cl::HideUnrelatedOptions(flags.category);
  cl::ParseCommandLineOptions(argc, argv, "Compiles a vmesh module in memory, and runs it\n");
  Processes processes;
  return tool.finish(processes.leave(runModule(flags, processes)));
}
