//===- Executable.h - A function, compiled in memory ----------------------===//

#pragma once

#include "vmesh/Base/Result.h"
#include "vmesh/ExecutionEngine/ObjectCode.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace vmesh {

class Executable {
public:
  /// Lowers `module` in place. Errors are diagnostics in its context.
  static FailureOr<std::unique_ptr<Executable>> compile(ModuleOp module, StringRef entry,
                                                        const CompileOptions &options);
  /// `object` must be for a CPU whose instructions this one has.
  static Result<std::unique_ptr<Executable>> load(const ObjectCode &object,
                                                  const SymbolLookup &lookupSymbol);
  ~Executable();

  const rt::Program &getProgram() const { return program; }
  /// Null if the module came already lowered past one rank's program.
  const Explanation *getExplanation() const { return explanation ? &*explanation : nullptr; }

private:
  Executable();

  std::unique_ptr<llvm::orc::LLJIT> jit;
  rt::Program program;
  std::optional<Explanation> explanation;
};

} // namespace vmesh
