//===- Toolkit.cpp - NVIDIA's assembler and maths library -----------------===//

#include "Toolkit.h"

#include "vmesh/Base/SitePackages.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

namespace vmesh::cuda {

namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;
using llvm::createStringError;
using llvm::Expected;
using llvm::sys::Process;

/// The folder above the `bin` that holds `program`.
static std::string getPrefix(StringRef program) {
  return path::parent_path(path::parent_path(program)).str();
}

static SmallVector<std::string> listToolkits() {
  SmallVector<std::string> roots;
  if (std::optional<std::string> given = Process::GetEnv("CUDA_PATH"))
    roots.push_back(*given);
  llvm::SmallString<256> real;
  if (auto ptxas = llvm::sys::findProgramByName("ptxas"); ptxas && !fs::real_path(*ptxas, real))
    roots.push_back(getPrefix(real));
  roots.append({"/usr/local/cuda", "/usr/lib/cuda"});
  for (const std::string &folder : listNvidiaPackages())
    roots.append({folder + "/cu13", folder + "/cuda_nvcc"});
  return roots;
}

static Expected<std::string> find(const std::string &file) {
  if (std::string home = Process::GetEnv("CUDA_HOME").value_or(""); !home.empty()) {
    if (fs::exists(home + "/" + file))
      return home + "/" + file;
    return createStringError("CUDA_HOME is '" + home + "', which has no " + file +
                             "; set it to a CUDA toolkit, or unset it");
  }
  for (const std::string &root : listToolkits())
    if (std::string candidate = (root + "/" + Twine(file)).str(); fs::exists(candidate))
      return candidate;
  return createStringError("compiling for CUDA needs the toolkit's " + file +
                           "; install the CUDA toolkit, or 'pip install vmesh[cuda]', or set "
                           "CUDA_HOME");
}

Expected<std::string> findLibdevice() { return find("nvvm/libdevice/libdevice.10.bc"); }

static Expected<std::string> readFile(const std::string &name) {
  auto contents = llvm::MemoryBuffer::getFile(name);
  if (!contents)
    return llvm::createFileError(name, contents.getError());
  return (*contents)->getBuffer().str();
}

/// Returns what the tool printed.
static Expected<std::string> runTool(const std::string &tool, ArrayRef<std::string> arguments,
                                     const std::string &folder) {
  Expected<std::string> program = find("bin/" + tool);
  if (!program)
    return program.takeError();
  SmallVector<StringRef> command = {*program};
  llvm::append_range(command, arguments);
  std::string log = folder + "/log", problem;
  std::ignore = fs::remove(log);
  int status = llvm::sys::ExecuteAndWait(*program, command, std::nullopt, {"", log, log},
                                         /*SecondsToWait=*/0, /*MemoryLimit=*/0, &problem);
  std::string printed = llvm::expectedToOptional(readFile(log)).value_or("");
  if (status != 0)
    return createStringError(*program + " failed: " + StringRef(problem + printed).trim());
  return printed;
}

static void findSpills(StringRef printed, StringRef architecture, SmallVectorImpl<Spill> &spills) {
  for (StringRef line : llvm::split(printed, '\n'))
    if (line.contains("spilled"))
      spills.push_back({line.split('\'').second.split('\'').first.str(), architecture.str()});
}

Expected<std::string> assembleFatbin(StringRef ptx, StringRef ptxArchitecture,
                                     ArrayRef<std::string> architectures,
                                     SmallVectorImpl<Spill> &spills) {
  llvm::SmallString<256> created;
  if (std::error_code problem = fs::createUniqueDirectory("vmesh", created))
    return createStringError("cannot make a temporary folder: " + problem.message());
  std::string folder(created), source = folder + "/kernels.ptx",
                               fatbin = folder + "/kernels.fatbin";
  llvm::scope_exit cleanUp([&] { std::ignore = fs::remove_directories(folder); });
  if (llvm::Error error = llvm::writeToOutput(source, [&](raw_ostream &out) {
        out << ptx;
        return llvm::Error::success();
      }))
    return error;

  SmallVector<std::string> images = {"--64", "--create=" + fatbin};
  auto addImage = [&](StringRef kind, StringRef architecture, StringRef file) {
    images.push_back(
        ("--image3=kind=" + kind + ",sm=" + architecture.substr(3) + ",file=" + file).str());
  };
  for (const std::string &architecture : architectures) {
    std::string cubin = (folder + "/" + Twine(architecture) + ".cubin").str();
    Expected<std::string> printed = runTool(
        "ptxas", {"--gpu-name", architecture, "--warn-on-spills", source, "-o", cubin}, folder);
    if (!printed)
      return printed.takeError();
    findSpills(*printed, architecture, spills);
    addImage("elf", architecture, cubin);
  }
  addImage("ptx", ptxArchitecture, source);
  if (Expected<std::string> printed = runTool("fatbinary", images, folder); !printed)
    return printed.takeError();
  return readFile(fatbin);
}

} // namespace vmesh::cuda
