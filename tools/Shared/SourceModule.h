//===- SourceModule.h - A module, with diagnostics that quote its text ----===//

#pragma once

#include "vmesh/Interfaces/MLIR.h"

#include "llvm/Support/SourceMgr.h"

namespace vmesh {

/// Null, after a message, if the file cannot be read or is too deep to parse. `-` is standard
/// input.
std::unique_ptr<llvm::MemoryBuffer> readSource(const std::string &path, raw_ostream &errors);

class SourceModule {
public:
  SourceModule(std::unique_ptr<llvm::MemoryBuffer> text, raw_ostream &errors);

  /// Null if the text did not parse.
  ModuleOp get() { return module.get(); }

private:
  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::shared_ptr<llvm::SourceMgr> sources = std::make_shared<llvm::SourceMgr>();
  SourceMgrDiagnosticHandler diagnostics;
  OwningOpRef<ModuleOp> module;
};

} // namespace vmesh
