//===- Einsum.h - The equation of a contraction ---------------------------===//

#pragma once

#include "llvm/ADT/StringRef.h"

#include <string>

namespace vmesh {

/// `ik,kj->ij`: a letter for each dim of each tensor.
struct Einsum {
  std::string lhs, rhs, result;

  static Einsum parse(llvm::StringRef equation);
  std::string str() const { return lhs + "," + rhs + "->" + result; }

  /// The letters that the result lacks, in the order of `lhs`.
  std::string getSummed() const;
  char getUnusedLetter() const;
};

} // namespace vmesh
