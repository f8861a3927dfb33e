//===- ObjectCode.h - A function, compiled but not loaded -----------------===//

#pragma once

#include "vmesh/ExecutionEngine/Explanation.h"
#include "vmesh/Pipelines/Pipelines.h"

namespace vmesh {

enum class CompileTarget : uint8_t { Cpu, Cuda, CudaEmulated };

using SymbolLookup = std::function<vmesh_custom_call(StringRef)>;

struct CompileOptions {
  SpmdOptions spmd;
  /// For a CUDA target, this is the CPU of the host code.
  std::string cpu = "native";
  /// Finds the body of a custom_call, or gives null. Only loading needs it.
  SymbolLookup lookupSymbol;
  CompileTarget target = CompileTarget::Cpu;
  /// Such as `sm_90`. Each gets a cubin, and later ones PTX. None means sm_80, sm_90 and sm_100.
  std::vector<std::string> cudaArchitectures;
  /// As in cuda::TargetOptions.
  std::vector<std::string> tf32;
  /// Has each rank note when each step of the explanation begins.
  bool profiles = false;
  /// Stops once the explanation is known, and makes no code.
  bool onlyPlans = false;
  /// How many threads may write machine code, each into an object file of its own.
  int64_t threads = 1;

  /// With the target filled in.
  SpmdOptions getSpmd() const;
};

/// Plain data, which refers to no MLIR context.
struct ObjectCode {
  /// Position-independent object files. They need the runtime's functions, the C and maths
  /// libraries, and a vmesh_custom_call named kCustomCallPrefix + name for each of `customCalls`.
  std::vector<std::string> files;
  /// The name of the rt::EntryFn. One file alone defines no other symbol.
  std::string entrySymbol;
  std::vector<std::string> customCalls;
  rt::DeviceKind device = rt::DeviceKind::Cpu;
  rt::EntryType type;
  /// Absent if the module came already lowered past one rank's program.
  std::optional<Explanation> explanation;
};

/// Finds the function `name` in a module at any stage, erases those that it does not call, and
/// imports upstream's ops. If an argument has a `?`, `argumentShapes` must have one for each.
FailureOr<Operation *> selectEntry(ModuleOp module, StringRef name,
                                   ArrayRef<Shape> argumentShapes = {});

/// The global types of the arguments and results of what selectEntry found.
FunctionType getGlobalFunctionType(Operation *entry);

/// Lowers `module` in place. Errors are diagnostics in its context. The CPU need not be this one.
FailureOr<ObjectCode> compileToObject(ModuleOp module, StringRef entry,
                                      const CompileOptions &options);

} // namespace vmesh
