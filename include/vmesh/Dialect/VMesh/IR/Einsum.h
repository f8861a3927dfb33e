//===- Einsum.h - The equation of a contraction ---------------------------===//

#pragma once

#include "vmesh/Interfaces/OpInterfaces.h"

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
  SmallVector<int64_t> getResultShape(ArrayRef<int64_t> lhsShape, ArrayRef<int64_t> rhsShape) const;

  /// Checks that `equation` names the dims of the first two operands and the result of `op`, all
  /// but the last `unnamed` of each.
  static LogicalResult verify(Operation *op, StringRef equation, int64_t unnamed = 0);
  /// Adds a factor for each letter, and says that the op is linear in each operand.
  void describe(SignatureBuilder &sig) const;
  /// With a new first letter in the tensors that have the batch.
  Einsum withBatch(const Batch &batch) const;
  void insertAfter(char letter, char added);
  /// Adds `count` new letters to the ends of two tensors, and returns them.
  std::string append(int64_t count, std::string Einsum::*first, std::string Einsum::*second);
};

/// Where each of `letters` stands in `all`, or kNoDim.
SmallVector<int64_t> locateLetters(StringRef letters, StringRef all);
/// Those of `letters` for which `holds` is true.
std::string filterLetters(StringRef letters, function_ref<bool(char)> holds);

/// A capital for each of `count` leading dims, which leaves the small letters to the caller.
std::string getBatchLetters(size_t count);

} // namespace vmesh
