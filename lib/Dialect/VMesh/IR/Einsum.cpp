//===- Einsum.cpp - The equation of a contraction -------------------------===//

#include "vmesh/Dialect/VMesh/IR/Einsum.h"

namespace vmesh {

Einsum Einsum::parse(llvm::StringRef equation) {
  auto [operands, result] = equation.split("->");
  auto [lhs, rhs] = operands.split(",");
  return {lhs.str(), rhs.str(), result.str()};
}

std::string Einsum::getSummed() const {
  std::string summed = lhs;
  std::erase_if(summed, [&](char letter) { return llvm::StringRef(result).contains(letter); });
  return summed;
}

char Einsum::getUnusedLetter() const {
  // Two operands have at most 32 dims between them.
  llvm::StringRef letters = "bacdefghlmnopqrstuvwxyzijkABCDEFGHIJKLMNOPQRSTUVWXYZ";
  return letters[letters.find_first_not_of(str())];
}

} // namespace vmesh
