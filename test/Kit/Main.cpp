//===- Main.cpp - Runs the kit in whose folder it lies --------------------===//
//
//   run [PART OF A NAME]
//
// A fault on a GPU spoils the context for good, and a hang never ends. So the cases run in a child
// process, which is replaced after each failure. The parent never touches the driver.
//
//===----------------------------------------------------------------------===//

#include "Trial.h"

#include <algorithm>
#include <cstring>
#include <iostream>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utility>

using namespace vmesh;
using namespace vmesh::kit;
namespace fs = std::filesystem;

constexpr int kCaseFailed = 1, kCannotRun = 2;
constexpr unsigned kSecondsForACase = 180;

namespace {

/// Shared between the parent and its children.
struct Progress {
  size_t next = 0;
  bool hasNamedCard = false;
};

} // namespace

static std::string getName(const fs::path &folder) {
  return (folder.parent_path().filename() / folder.filename()).string();
}

static std::vector<fs::path> findCases(const fs::path &kit, std::string_view filter) {
  std::vector<fs::path> folders;
  std::error_code ignored;
  for (const char *group : {"tests", "workloads"})
    for (const fs::directory_entry &entry : fs::directory_iterator(kit / group, ignored))
      if (getName(entry).find(filter) != std::string::npos)
        folders.push_back(entry);
  std::ranges::sort(folders);
  return folders;
}

static std::unique_ptr<Card> openCard(Progress &progress) {
  Result<std::unique_ptr<Card>> card = Card::open();
  if (!card) {
    std::cerr << "error: this kit needs a GPU: " << card.getError().message << "\n";
    _exit(kCannotRun);
  }
  if (!std::exchange(progress.hasNamedCard, true))
    std::cout << (*card)->countGpus() << " GPU(s); the first is " << (*card)->getName() << "\n";
  return std::move(*card);
}

static Result<std::string> runCase(const fs::path &folder, std::unique_ptr<Card> &card,
                                   Progress &progress) {
  Result<Case> trial = Case::read(folder);
  if (!trial)
    return trial.getError();
  Library library;
  if (Status loaded = library.load(folder / "libprogram.so"); !loaded)
    return loaded.getError();
  if (library.isForCuda() && !card)
    card = openCard(progress);
  return runTrial(*trial, library, library.isForCuda() ? card.get() : nullptr);
}

[[noreturn]] static void runUntilFailure(const std::vector<fs::path> &folders, Progress &progress) {
  std::unique_ptr<Card> card;
  for (; progress.next < folders.size(); ++progress.next) {
    alarm(kSecondsForACase);
    const fs::path &folder = folders[progress.next];
    Result<std::string> report = runCase(folder, card, progress);
    if (!report) {
      std::cout << "FAIL " << getName(folder) << ": " << report.getError().message << "\n";
      _exit(kCaseFailed);
    }
    std::cout << "ok   " << getName(folder) << (report->empty() ? "" : ": ") << *report << "\n";
  }
  _exit(0);
}

int main(int argc, char **argv) {
  std::cout << std::unitbuf;
  fs::path kit = fs::canonical("/proc/self/exe").parent_path();
  std::vector<fs::path> folders = findCases(kit, argc > 1 ? argv[1] : "");
  if (folders.empty() || argc > 2) {
    std::cerr << "error: that names no case in " << kit << "\nusage: run [PART OF A NAME]\n";
    return kCannotRun;
  }

  void *shared =
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  size_t failures = 0;
  for (auto &progress = *new (shared) Progress; progress.next < folders.size(); ++progress.next) {
    pid_t child = fork();
    if (child == 0)
      runUntilFailure(folders, progress);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
      std::cerr << "error: cannot run a process: " << std::strerror(errno) << "\n";
      return kCannotRun;
    }
    if (WIFEXITED(status) && WEXITSTATUS(status) == kCannotRun)
      return kCannotRun;
    if (progress.next == folders.size())
      break;
    ++failures;
    if (WIFSIGNALED(status))
      std::cout << "FAIL " << getName(folders[progress.next]) << ": "
                << (WTERMSIG(status) == SIGALRM ? "it hangs" : strsignal(WTERMSIG(status))) << "\n";
  }
  std::cout << folders.size() - failures << " passed, " << failures << " failed\n";
  return failures ? kCaseFailed : 0;
}
