//===- ToolProcess.h - How each tool starts and ends ----------------------===//

#pragma once

#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/LogicalResult.h"

#include <optional>

namespace vmesh {

class ToolProcess {
public:
  ToolProcess(llvm::StringRef name, int argc, char **argv);

  /// The exit status. It is a failure too if what was printed could not be written.
  int finish(llvm::LogicalResult outcome);

private:
  llvm::StringRef name;
  std::optional<llvm::InitLLVM> initialized;
};

/// Has --version give vmesh's own, and then LLVM's.
void setVersionPrinter();

} // namespace vmesh
