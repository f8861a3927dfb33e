//===- vmesh-run.cpp - Compiles a module in memory, and runs it -----------===//

#include "OutputFiles.h"
#include "vmesh/ExecutionEngine/Executable.h"
#include "vmesh/Reference/Interpreter.h"
#include "vmesh/Runtime/GlobalCall.h"
#include "vmesh/Runtime/Npy.h"
#include "vmesh/Transforms/Decompose/Decompose.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Support/FileUtilities.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

#include <chrono>

using namespace vmesh;
namespace cl = llvm::cl;

namespace {

enum class Target : uint8_t { Cpu, Reference };
enum class Transport : uint8_t { Threads };

struct Flags {
  cl::OptionCategory category{"vmesh-run options"};
  cl::cat shown{category};

  cl::opt<std::string> module{cl::Positional, cl::Required, cl::desc("<module.mlir>"), shown};
  cl::list<std::string> inputs{"input", cl::value_desc("file.npy"), shown,
                               cl::desc("A global array, once for each argument")};
  cl::list<std::string> outputs{"output", cl::value_desc("file.npy"), shown,
                                cl::desc("Once for each result. Without any, results are printed")};
  cl::opt<std::string> entry{"entry", cl::init("main"), cl::desc("The function to run"), shown};
  cl::opt<Target> target{
      "target", cl::init(Target::Cpu), cl::desc("What runs the module"), shown,
      cl::values(clEnumValN(Target::Cpu, "cpu", "Compiled code (the default)"),
                 clEnumValN(Target::Reference, "reference", "The interpreter, on global arrays"))};
  cl::opt<Transport> transport{
      "comm", cl::desc("How ranks communicate"), shown,
      cl::values(clEnumValN(Transport::Threads, "threads", "As threads of this process"))};
  cl::opt<std::string> cpu{"cpu", cl::init("native"), shown,
                           cl::desc("LLVM's name for the CPU to generate code for")};
  cl::opt<uint64_t> seed{"seed", cl::desc("The seed of every vmesh.key (default 0)"), shown};
  cl::opt<unsigned> repeat{"repeat", cl::value_desc("N"), shown,
                           cl::desc("Make N more calls, and print how long they take")};
  cl::opt<bool> explain{"explain", shown,
                        cl::desc("Print each rank's shards, the collectives and the fallbacks")};
  cl::opt<std::string> explainHtml{"explain-html", cl::value_desc("file.html"), shown,
                                   cl::desc("Write the same as a page, with the shards drawn")};
  cl::opt<bool> strictCollectives{
      "strict-collectives", shown,
      cl::desc("Refuse a collective that the program does not ask for")};
  cl::opt<bool> implicitReplication{
      "implicit-replication", shown,
      cl::desc("Treat every factory and argument as marked implicit_replication")};
  cl::opt<std::string> fallback{"fallback", cl::init("warn"), cl::value_desc("warn|ignore|error"),
                                cl::desc("What a fallback to a loop does"), shown};
  cl::list<std::string> libraries{"library", cl::value_desc("file.so"), shown,
                                  cl::desc("A shared library with the bodies of custom calls")};
};

class Runner {
public:
  Runner(const Flags &flags, ModuleOp module)
      : flags(flags), module(module), loc(module.getLoc()) {}

  LogicalResult run() {
    FailureOr<Operation *> selected = selectEntry(module, flags.entry);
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
    for (auto [index, path, expected] : llvm::enumerate(flags.inputs, type.getInputs())) {
      Result<Array> array = rt::readNpy(path);
      if (!array)
        return emitError(loc) << "cannot read '" << path << "' for argument #" << index << ": "
                              << array.getError().message;
      if (array->getType() != toArrayType(expected))
        return emitError(loc) << "argument #" << index << " is " << toArrayType(expected).str()
                              << ", but '" << path << "' holds " << array->getType().str();
      arguments.push_back(std::move(*array));
    }
    for (auto [path, result] : llvm::zip(flags.outputs, type.getResults()))
      if (failed(check(outputs.open(path, toArrayType(result)))))
        return failure();
    return success();
  }

  LogicalResult deliver(ArrayRef<Array> results) {
    if (!flags.outputs.empty())
      return check(outputs.commit(results));
    for (auto [index, result] : llvm::enumerate(results))
      llvm::outs() << "result " << index << ": " << result.getType().str() << "\n"
                   << result.str() << "\n";
    return success();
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
    if (!times.empty())
      llvm::outs() << llvm::format("median %.3f ms, least %.3f ms, over %zu calls\n",
                                   times[times.size() / 2], times.front(), times.size());
    return success();
  }

  bool wantsExplanation() const { return flags.explain || !flags.explainHtml.empty(); }

  LogicalResult explain(const Explanation *explanation) {
    if (!explanation)
      return emitError(loc) << "--explain needs the module from before --vmesh-to-kernels";
    if (flags.explain)
      explanation->printText(llvm::outs());
    if (flags.explainHtml.empty())
      return success();
    llvm::Error problem = llvm::writeToOutput(flags.explainHtml, [&](raw_ostream &out) {
      explanation->printHtml(out);
      return llvm::Error::success();
    });
    return problem ? emitError(loc) << "cannot write " << llvm::toString(std::move(problem))
                   : success();
  }

  LogicalResult interpret() {
    auto function = dyn_cast<func::FuncOp>(entry);
    if (!function || entry->hasAttr("kernel.entry") || wantsExplanation())
      return emitError(loc) << "the reference runs the global program, with no ranks to explain "
                               "and no compiled code; use --target cpu";
    // The checks inline and mark, and the interpreter must see the module as it was written.
    OwningOpRef<ModuleOp> copy = module.clone();
    if (failed(checkProgram(*copy, flags.implicitReplication)) || failed(openFiles()))
      return failure();
    reference::Options options{flags.seed, [&](StringRef name) { return lookupSymbol(name); }};
    FailureOr<std::vector<Array>> results;
    auto call = [&]() -> LogicalResult {
      return results = reference::run(function, arguments, options);
    };
    return failure(failed(callRepeatedly(call, [] { return success(); })) ||
                   failed(deliver(*results)));
  }

  LogicalResult compileAndRun() {
    CompileOptions options{{flags.implicitReplication, flags.fallback, flags.strictCollectives},
                           flags.cpu,
                           [&](StringRef name) { return lookupSymbol(name); }};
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

    if (failed(openFiles()))
      return failure();
    const rt::Program &program = (*executable)->getProgram();
    Result<std::unique_ptr<rt::World>> world = rt::createThreadWorld(program.type.mesh);
    if (failed(check(world)))
      return failure();
    Result<rt::GlobalCall> call = rt::GlobalCall::create(**world, program);
    if (failed(check(call)) || failed(check(call->setArguments(arguments))))
      return failure();
    auto runOnce = [&] {
      Status status = call->run(flags.seed);
      // The message starts with its own location.
      if (!status)
        llvm::errs() << status.getError().message << "\n";
      return success(static_cast<bool>(status));
    };
    if (failed(callRepeatedly(runOnce, [&] { return check(call->restoreDonated(arguments)); })))
      return failure();
    Result<std::vector<Array>> results = call->getResults();
    return failure(failed(check(results)) || failed(deliver(*results)));
  }

  const Flags &flags;
  ModuleOp module;
  /// Lowering replaces the entry function, but not its location or its global type.
  Operation *entry = nullptr;
  Location loc;
  FunctionType type;
  SmallVector<llvm::sys::DynamicLibrary> libraries;
  std::vector<Array> arguments;
  OutputFiles outputs;
};

} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Flags flags;
  cl::HideUnrelatedOptions(flags.category);
  cl::ParseCommandLineOptions(argc, argv, "Compiles a vmesh module in memory, and runs it\n");

  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> text = openInputFile(flags.module, &problem);
  if (!text) {
    llvm::WithColor::error(llvm::errs(), flags.module) << problem << "\n";
    return EXIT_FAILURE;
  }
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(text), llvm::SMLoc());
  SourceMgrDiagnosticHandler diagnostics(*sources, &context);

  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  return module && succeeded(Runner(flags, *module).run()) ? EXIT_SUCCESS : EXIT_FAILURE;
}
