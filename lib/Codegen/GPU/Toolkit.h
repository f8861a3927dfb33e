//===- Toolkit.h - NVIDIA's assembler and maths library -------------------===//
//
// They are looked for when they are needed, so one build serves machines with and without them.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Interfaces/MLIR.h"

#include "llvm/Support/Error.h"

namespace vmesh::cuda {

llvm::Expected<std::string> findLibdevice();

struct Spill {
  std::string kernel, architecture;
};

/// A cubin for each architecture, and `ptx` itself, which is for `ptxArchitecture`.
llvm::Expected<std::string> assembleFatbin(StringRef ptx, StringRef ptxArchitecture,
                                           ArrayRef<std::string> architectures,
                                           SmallVectorImpl<Spill> &spills);

} // namespace vmesh::cuda
