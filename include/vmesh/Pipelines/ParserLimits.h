//===- ParserLimits.h - Text on which MLIR's parser would crash -----------===//

#pragma once

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace vmesh {

struct ParserLimit {
  unsigned line, column;
  std::string message;
};

/// MLIR's parser recurses at each bracket, with no limit but the stack, and trips over a few
/// mistakes. So text is looked over first. Bytecode passes.
std::optional<ParserLimit> findParserLimit(llvm::StringRef text);

} // namespace vmesh
