//===- Polynomial.h - A tensor as a sum of products of others -------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshOps.h"

namespace vmesh::algebra {

/// A letter of an einsum.
using Index = unsigned;
using Indices = SmallVector<Index, 4>;

/// An index that meets a reshape is cut into parts, in every tensor that has it.
class IndexTable {
public:
  Index add(int64_t size);
  int64_t getSize(Index index) const { return entries[index].size; }
  SmallVector<int64_t> getShape(ArrayRef<Index> indices) const;
  /// The parts that are not cut further, in row-major order.
  Indices getLeaves(ArrayRef<Index> indices) const;
  /// An index for each dim of `shape`, which together run over the same elements as `indices`.
  std::optional<Indices> regroup(ArrayRef<Index> indices, ArrayRef<int64_t> shape);

private:
  struct Entry {
    int64_t size;
    Indices parts;
  };
  std::vector<Entry> entries;
};

struct Atom {
  Value tensor;
  Indices indices;
  bool isDivisor = false;
};

/// One where `row` equals the coordinate, and zero elsewhere. A scatter is a product with it.
struct OneHot {
  Atom coordinate;
  Index row;
};

struct Term {
  double scale = 1;
  SmallVector<Atom, 4> atoms;
  SmallVector<OneHot, 1> oneHots;
  Indices summed;
};

using Polynomial = SmallVector<Term, 2>;

/// What an op is to a polynomial.
enum class Role : uint8_t {
  None,
  /// It moves, copies or negates the elements of its first operand.
  View,
  Add,
  /// It multiplies element by element, or divides its first operand.
  Scale,
  /// It sums along some dims: of one tensor, or of a product.
  Sum,
  /// It adds updates into zeros.
  Scatter,
};

Role getRole(Operation *op);

/// `tensor` at `indices`, with the ops that `isOpened` names multiplied out. Null if that gives too
/// many terms, or meets a reshape that cuts across dims.
std::optional<Polynomial> expand(Value tensor, ArrayRef<Index> indices, IndexTable &table,
                                 function_ref<bool(Operation *)> isOpened);

} // namespace vmesh::algebra
