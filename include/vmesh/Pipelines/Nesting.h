//===- Nesting.h - Text that is too deep to parse -------------------------===//

#pragma once

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace vmesh {

struct TooDeep {
  unsigned line, column;
  std::string message;
};

/// MLIR's parser recurses at each bracket, with no limit but the stack, so text is measured first.
/// Bytecode passes.
std::optional<TooDeep> findTooDeep(llvm::StringRef text);

} // namespace vmesh
