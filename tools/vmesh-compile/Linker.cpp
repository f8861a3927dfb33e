//===- Linker.cpp - From object code to a shared library ------------------===//

#include "Linker.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/raw_ostream.h"

namespace vmesh {

namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;
using llvm::StringRef;
using Words = std::vector<std::string>;

static Result<std::string> findCompiler(const std::string &given) {
  std::string chosen = given.empty() ? llvm::sys::Process::GetEnv("CC").value_or("") : given;
  for (const std::string &name : chosen.empty() ? Words{"cc", "clang-22", "clang"} : Words{chosen})
    if (llvm::ErrorOr<std::string> found = llvm::sys::findProgramByName(name);
        found && fs::can_execute(*found))
      return *found;
  return Error{"linking needs a C compiler, and there is no '" + (chosen.empty() ? "cc" : chosen) +
               "'; name one with --cc"};
}

static std::string getRuntimePath() {
  std::string self = fs::getMainExecutable(nullptr, nullptr);
  return (path::parent_path(path::parent_path(self)) + "/" VMESH_RUNTIME_PATH).str();
}

static void addLinkerFlags(Words &command, const Words &flags) {
  for (const std::string &flag : flags)
    command.insert(command.end(), {"-Xlinker", flag});
}

/// A shared library is recorded by its name, so that it can move with the one that needs it.
static Status addLibrary(Words &command, const std::string &given) {
  llvm::SmallString<256> file(given);
  llvm::file_magic kind;
  std::error_code problem = fs::make_absolute(file);
  if (!problem)
    problem = llvm::identify_magic(file, kind);
  if (problem)
    return Error{"cannot read '" + given + "': " + problem.message()};
  if (kind != llvm::file_magic::elf_shared_object) {
    command.emplace_back(file);
    return {};
  }
  std::string folder = path::parent_path(file).str();
  command.insert(command.end(), {"-L" + folder, "-l:" + path::filename(file).str()});
  // The loader would take these for a separator and a variable.
  if (folder.find_first_of(":$") == std::string::npos)
    addLinkerFlags(command, {"-rpath", folder});
  return {};
}

static Status writeFile(const std::string &file, StringRef contents) {
  llvm::Error problem = llvm::writeToOutput(file, [&](llvm::raw_ostream &out) {
    out << contents;
    return llvm::Error::success();
  });
  return problem ? Error{"cannot write " + llvm::toString(std::move(problem))} : Status();
}

static Result<std::string> readFile(const std::string &file) {
  auto contents = llvm::MemoryBuffer::getFile(file);
  if (!contents)
    return Error{"cannot read '" + file + "': " + contents.getError().message()};
  return (*contents)->getBuffer().str();
}

static Status runLinker(const Words &command, const std::string &log) {
  std::string problem;
  std::vector<StringRef> words(command.begin(), command.end());
  if (llvm::sys::ExecuteAndWait(words[0], words, std::nullopt, {StringRef(), log, log}, 0, 0,
                                &problem) == 0)
    return {};
  Result<std::string> said = readFile(log);
  return Error{"linking with '" + command[0] + "' failed:\n" + problem +
               (said ? StringRef(*said).rtrim().str() : "")};
}

static Result<std::string> linkIn(const std::string &folder, const LinkJob &job) {
  Result<std::string> compiler = findCompiler(job.compiler);
  if (!compiler)
    return compiler;
  std::string object = folder + "/program.o", source = folder + "/loader.c";
  std::string exports = folder + "/exports.map", output = folder + "/library.so";
  for (const auto &[file, contents] :
       {std::pair(object, job.object), std::pair(source, job.source),
        std::pair(exports, "{ global: " + job.symbol + "; local: *; };\n")})
    if (Status written = writeFile(file, contents); !written)
      return written.getError();

  Words command = {*compiler, "-shared", "-fPIC", "-O1", "-o", output, source, object};
  // With lazy binding, a runtime that is too old gets as far as saying so.
  addLinkerFlags(command, {"--version-script=" + exports, "-soname", job.soname, "-z", "defs", "-z",
                           "lazy", "--enable-new-dtags", "-rpath", "$ORIGIN"});
  Words libraries = job.libraries;
  libraries.push_back(getRuntimePath());
  for (const std::string &library : libraries)
    if (Status added = addLibrary(command, library); !added)
      return added.getError();
  command.emplace_back("-lm");
  if (Status linked = runLinker(command, folder + "/log"); !linked)
    return linked.getError();
  return readFile(output);
}

Result<std::string> linkLibrary(const LinkJob &job) {
  llvm::SmallString<256> folder;
  if (std::error_code problem = fs::createUniqueDirectory("vmesh-compile", folder))
    return Error{"cannot make a temporary folder: " + problem.message()};
  llvm::scope_exit removeFolder([&] { std::ignore = fs::remove_directories(folder); });
  return linkIn(std::string(folder), job);
}

} // namespace vmesh
