//===- SitePackages.cpp - Where pip may have put NVIDIA's packages --------===//

#include "vmesh/Base/SitePackages.h"

#include <dlfcn.h>
#include <filesystem>
#include <sstream>
#include <sys/auxv.h>

namespace vmesh {

namespace fs = std::filesystem;

/// The program that is running, by the name that it was started with, and the first python3.
static std::vector<fs::path> listInterpreters() {
  std::vector<fs::path> programs;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (const auto *started = reinterpret_cast<const char *>(getauxval(AT_EXECFN)))
    programs.emplace_back(started);
  const char *variable = std::getenv("PATH");
  std::istringstream folders(variable ? variable : "");
  std::error_code problem;
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (fs::path python = fs::path(folder) / "python3"; fs::exists(python, problem)) {
      programs.push_back(python);
      break;
    }
  }
  return programs;
}

std::vector<std::string> listNvidiaPackages() {
  std::vector<std::string> found;
  std::error_code problem;
  auto add = [&](const fs::path &folder) {
    if (fs::is_directory(folder / "nvidia", problem))
      found.push_back(folder / "nvidia");
  };
  // A wheel has its libraries and its tools in site-packages/vmesh/*/.
  if (Dl_info self{}; dladdr(reinterpret_cast<void *>(&listInterpreters), &self) && self.dli_fname)
    add(fs::weakly_canonical(self.dli_fname, problem).parent_path().parent_path().parent_path());
  for (const fs::path &program : listInterpreters()) {
    fs::path prefix = fs::absolute(program, problem).parent_path().parent_path();
    for (fs::directory_iterator entry(prefix / "lib", problem), end; entry != end;
         entry.increment(problem))
      if (entry->path().filename().string().starts_with("python3"))
        add(entry->path() / "site-packages");
  }
  return found;
}

} // namespace vmesh
