//===- ToolProcess.cpp - How each tool starts and ends --------------------===//

#include "ToolProcess.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/WithColor.h"

#include <csignal>
#include <vector>

namespace vmesh {

ToolProcess::ToolProcess(llvm::StringRef name, int argc, char **argv) : name(name) {
  // LLVM's handlers remove the drafts of outputs, even for a signal that nohup has made harmless.
  // And with SIGXFSZ ignored, a limit on a file's size is like a full disk.
  std::vector<int> ignored = {SIGXFSZ};
  for (int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM})
    if (struct sigaction action = {};
        sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
      ignored.push_back(number);
  initialized.emplace(argc, argv);
  for (int number : ignored)
    std::signal(number, SIG_IGN);
}

int ToolProcess::finish(llvm::LogicalResult outcome) {
  llvm::outs().flush();
  if (std::error_code problem = llvm::outs().error()) {
    llvm::outs().clear_error();
    llvm::WithColor::error(llvm::errs(), name) << "cannot print: " << problem.message() << "\n";
    return EXIT_FAILURE;
  }
  return succeeded(outcome) ? EXIT_SUCCESS : EXIT_FAILURE;
}

void setVersionPrinter() {
  llvm::cl::SetVersionPrinter([](llvm::raw_ostream &out) {
    out << "vmesh " VMESH_RELEASE " (LLVM " LLVM_VERSION_STRING;
#ifndef NDEBUG
    out << ", with assertions";
#endif
    out << ")\n";
  });
}

} // namespace vmesh
