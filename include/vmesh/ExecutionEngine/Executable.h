//===- Executable.h - A function, compiled in memory ----------------------===//

#pragma once

#include "vmesh/ExecutionEngine/Explanation.h"
#include "vmesh/Pipelines/Pipelines.h"

namespace mlir {
class ExecutionEngine;
} // namespace mlir

namespace vmesh {

struct CompileOptions {
  SpmdOptions spmd;
  std::string cpu = "native";
  /// Finds the body of a custom_call, or gives null.
  std::function<vmesh_custom_call(StringRef)> lookupSymbol;
};

/// Finds the function `name` in a module at any stage, erases those that it does not call, and
/// imports upstream's ops.
FailureOr<Operation *> selectEntry(ModuleOp module, StringRef name);

/// The global types of the arguments and results of what selectEntry found.
FunctionType getGlobalFunctionType(Operation *entry);
/// `tensor` must be within vmesh's limits.
ArrayType toArrayType(Type tensor);

class Executable {
public:
  /// Lowers `module` in place. Errors are diagnostics in its context.
  static FailureOr<std::unique_ptr<Executable>> compile(ModuleOp module, StringRef entry,
                                                        const CompileOptions &options);
  ~Executable();

  const rt::Program &getProgram() const { return program; }
  /// Null if the module came already lowered past one rank's program.
  const Explanation *getExplanation() const { return isExplained ? &explanation : nullptr; }

private:
  Executable();

  std::unique_ptr<mlir::ExecutionEngine> engine;
  rt::Program program;
  Explanation explanation;
  bool isExplained = false;
};

} // namespace vmesh
