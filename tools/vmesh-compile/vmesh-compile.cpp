//===- vmesh-compile.cpp - Compiles a module to a library and a header ----===//

#include "CompileFlags.h"
#include "Glue.h"
#include "Linker.h"
#include "OutputFiles.h"
#include "SourceModule.h"
#include "ToolProcess.h"
#include "vmesh/Codegen/CPU/Target.h"
#include "vmesh/Codegen/Symbols.h"
#include "vmesh/Runtime/Library.h"
#include "vmesh/Transforms/Specialize/Specialize.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/Support/Path.h"

using namespace vmesh;

namespace {

struct Flags : CompileFlags {
  Flags() : CompileFlags("vmesh-compile options") {}

  cl::opt<std::string> output{"o", cl::Required, cl::value_desc("libNAME.so"), shown,
                              cl::desc("The shared library to write")};
  cl::opt<std::string> header{
      "header", cl::value_desc("file.h"), shown,
      cl::desc("The header to write; NAME.h beside the library by default")};
  cl::opt<std::string> name{"name", cl::value_desc("NAME"), shown,
                            cl::desc("The library defines NAME_load; by default as -o has it")};
  cl::opt<CompileTarget> target{
      "target", cl::init(CompileTarget::Cpu), cl::desc("What runs the library"), shown,
      cl::values(clEnumValN(CompileTarget::Cpu, "cpu", "The CPU (the default)"),
                 clEnumValN(CompileTarget::Cuda, "cuda", "CUDA devices"))};
  cl::list<std::string> shapes{"shapes", cl::CommaSeparated, cl::value_desc("4x8,scalar"), shown,
                               cl::desc("The arguments' shapes, for a function that has a '?'")};
  cl::list<std::string> libraries{"library", cl::value_desc("file"), shown,
                                  cl::desc("A .so, .a or .o with the bodies of custom calls")};
  cl::opt<std::string> compiler{"cc", cl::value_desc("program"), shown,
                                cl::desc("The C compiler that links; $CC or cc by default")};
};

class Compiler {
public:
  Compiler(const Flags &flags, ModuleOp module)
      : flags(flags), module(module), loc(module.getLoc()) {}

  LogicalResult run() {
    FailureOr<std::vector<Shape>> shapes = parseShapes(flags.shapes, loc);
    if (failed(shapes))
      return failure();
    FailureOr<Operation *> entry = selectEntry(module, flags.entry, *shapes);
    if (failed(entry))
      return failure();
    loc = (*entry)->getLoc();
    if (failed(chooseName()) || failed(check(files.open(flags.output))) ||
        failed(check(files.open(getHeaderPath()))))
      return failure();
    FailureOr<ObjectCode> object =
        compileToObject(module, flags.entry, flags.getOptions(flags.target));
    if (failed(object) || failed(checkCustomCalls(*object)))
      return failure();

    Result<std::string> library = linkLibrary({flags.compiler,
                                               object->files.front(),
                                               writeLoader(name, *object, getCpuFeatures()),
                                               name + "_load",
                                               llvm::sys::path::filename(flags.output).str(),
                                               {flags.libraries.begin(), flags.libraries.end()}});
    return failure(failed(check(library)) || failed(check(files.write(0, {*library}))) ||
                   failed(check(files.write(1, {writeHeader(name, *object)}))) ||
                   failed(check(files.commit())));
  }

private:
  template <typename T>
  LogicalResult check(const Result<T> &result) const {
    return result ? success() : emitError(loc) << result.getError().message;
  }

  LogicalResult chooseName() {
    StringRef stem = llvm::sys::path::filename(flags.output).split('.').first;
    stem.consume_front("lib");
    name = flags.name.getNumOccurrences() ? flags.name.getValue() : stem.str();
    if (!isPlainName(name) || StringRef(name + "_").starts_with("vmesh_"))
      return emitError(loc) << "'" << name << "' cannot name the library's function; give --name "
                            << "a C identifier that does not start with vmesh_";
    if (!isPlainName(flags.entry))
      return emitError(loc) << "a compiled function needs a name that is a C identifier; rename it";
    return success();
  }

  std::string getHeaderPath() const {
    llvm::SmallString<256> beside = llvm::sys::path::parent_path(flags.output);
    llvm::sys::path::append(beside, name + ".h");
    return flags.header.empty() ? std::string(beside) : flags.header.getValue();
  }

  LogicalResult checkCustomCalls(const ObjectCode &object) {
    for (const std::string &callee : object.customCalls) {
      Operation *declaration = module.lookupSymbol((kCustomCallPrefix + callee).str());
      Location at = declaration ? declaration->getLoc() : loc;
      if (!isPlainName(callee) || callee == name + "_load")
        return emitError(at) << "this function has no body, and its name cannot be that of a C "
                                "function for the library to call; rename it";
      if (flags.libraries.empty())
        return emitError(at) << "@" << callee << " has no body; pass the file that has a C symbol "
                             << "of that name with --library";
    }
    return success();
  }

  /// Compiling has already shown that the CPU is known.
  std::string getCpuFeatures() const {
    std::unique_ptr<llvm::TargetMachine> target =
        llvm::cantFail(cpu::createTargetMachine(flags.cpu));
    std::string features;
    for (std::string_view feature : rt::listCpuFeatures())
      if (target->getMCSubtargetInfo()->checkFeatures("+" + std::string(feature)))
        features.append(feature).push_back(' ');
    return features;
  }

  const Flags &flags;
  ModuleOp module;
  Location loc;
  std::string name;
  OutputFiles files;
};

} // namespace

int main(int argc, char **argv) {
  ToolProcess tool("vmesh-compile", argc, argv);
  Flags flags;
  setVersionPrinter();
  cl::HideUnrelatedOptions(flags.category);
  cl::ParseCommandLineOptions(argc, argv,
                              "Compiles a vmesh module to a shared library and a C header\n");
  std::unique_ptr<llvm::MemoryBuffer> text = readSource(flags.module, llvm::errs());
  if (!text)
    return EXIT_FAILURE;
  SourceModule source(std::move(text), llvm::errs());
  return tool.finish(source.get() ? Compiler(flags, source.get()).run() : failure());
}
