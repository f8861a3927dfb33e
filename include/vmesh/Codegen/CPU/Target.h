//===- Target.h - The CPU that code is generated for ----------------------===//

#pragma once

#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"

namespace vmesh::cpu {

struct VectorUnit {
  int64_t bits;
  int64_t registers;
  /// Whether a store past the caches is faster than one that first reads its line.
  bool streams = true;
};

/// `cpu` is LLVM's name for a CPU of this machine's architecture, or `native`.
llvm::Expected<std::unique_ptr<llvm::TargetMachine>> createTargetMachine(llvm::StringRef cpu);

VectorUnit getVectorUnit(const llvm::TargetMachine &target);

/// Fails if `target` has a vector extension that this machine lacks.
llvm::Error checkRunsHere(const llvm::TargetMachine &target);

} // namespace vmesh::cpu
