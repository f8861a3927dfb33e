//===- Einsum.cpp - The equation of a contraction -------------------------===//

#include "vmesh/Dialect/VMesh/IR/Einsum.h"
#include "Verification.h"

#include "llvm/ADT/StringExtras.h"

namespace vmesh {

constexpr size_t kNowhere = std::string::npos;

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

SmallVector<int64_t> Einsum::getResultShape(ArrayRef<int64_t> lhsShape,
                                            ArrayRef<int64_t> rhsShape) const {
  return llvm::map_to_vector(result, [&](char letter) {
    size_t dim = lhs.find(letter);
    return dim != kNowhere ? lhsShape[dim] : rhsShape[rhs.find(letter)];
  });
}

LogicalResult Einsum::verify(Operation *op, StringRef equation, int64_t unnamed) {
  Einsum einsum = parse(equation);
  if (einsum.str() != equation ||
      !llvm::all_of(einsum.lhs + einsum.rhs + einsum.result, llvm::isAlpha))
    return op->emitOpError() << "needs an equation such as \"ik,kj->ij\"";
  for (auto [what, letters, tensor] :
       {std::tuple<StringRef, StringRef, Value>{"a first operand", einsum.lhs, op->getOperand(0)},
        {"a second operand", einsum.rhs, op->getOperand(1)},
        {"a result", einsum.result, op->getResult(0)}}) {
    if (failed(verifyNdim(op, what, tensor, std::ssize(letters) + unnamed)))
      return failure();
    for (char letter : letters)
      if (letters.count(letter) > 1 || equation.count(letter) < 2)
        return op->emitOpError() << "needs '" << StringRef(&letter, 1)
                                 << "' in at least two tensors, and once in each";
  }
  return success();
}

void Einsum::describe(SignatureBuilder &sig) const {
  for (char letter : result + getSummed()) {
    if (size_t dim = result.find(letter); dim != kNowhere)
      sig.parallel().result(0, dim);
    else
      sig.reduced(Combiner::Sum);
    for (auto [operand, letters] : llvm::enumerate(std::array{lhs, rhs}))
      if (size_t dim = letters.find(letter); dim != kNowhere)
        sig.operand(operand, dim);
  }
  sig.linearIn(0).linearIn(1).mayLackFactors(0).mayLackFactors(1);
}

Einsum Einsum::withBatch(const Batch &batch) const {
  char letter = getUnusedLetter();
  return {std::string(batch.isBatched[0], letter) + lhs,
          std::string(batch.isBatched[1], letter) + rhs, letter + result};
}

std::string Einsum::append(int64_t count, std::string Einsum::*first, std::string Einsum::*second) {
  std::string added;
  while (std::ssize(added) < count) {
    added += getUnusedLetter();
    this->*first += added.back();
    this->*second += added.back();
  }
  return added;
}

void Einsum::insertAfter(char letter, char added) {
  for (std::string *letters : {&lhs, &rhs, &result})
    if (size_t dim = letters->find(letter); dim != kNowhere)
      letters->insert(dim + 1, 1, added);
}

SmallVector<int64_t> locateLetters(StringRef letters, StringRef all) {
  return llvm::map_to_vector(letters, [&](char letter) {
    return all.contains(letter) ? static_cast<int64_t>(all.find(letter)) : kNoDim;
  });
}

std::string getBatchLetters(size_t count) {
  return StringRef("ABCDEFGHIJKLMNOP").take_front(count).str();
}

std::string filterLetters(StringRef letters, function_ref<bool(char)> holds) {
  std::string kept = letters.str();
  std::erase_if(kept, [&](char letter) { return !holds(letter); });
  return kept;
}

} // namespace vmesh
