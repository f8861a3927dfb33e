//===- Indices.h - Tensors whose dims are named, as in an einsum ----------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

namespace vmesh::algebra {

/// A letter of an einsum.
using Index = unsigned;
using Indices = SmallVector<Index, 4>;

/// These keep the order of `first`.
Indices unite(ArrayRef<Index> first, ArrayRef<Index> second);
Indices intersect(ArrayRef<Index> first, ArrayRef<Index> second);
Indices subtract(ArrayRef<Index> first, ArrayRef<Index> second);
/// Where each of `indices` stands in `all`, or kNoDim.
SmallVector<int64_t> locate(ArrayRef<Index> indices, ArrayRef<Index> all);

/// An index that meets a reshape is cut into parts, in every tensor that has it.
class IndexTable {
public:
  Index add(int64_t size);
  Indices addShape(ArrayRef<int64_t> shape);
  int64_t getSize(Index index) const { return entries[index].size; }
  SmallVector<int64_t> getShape(ArrayRef<Index> indices) const;
  /// The product of the sizes, which may be too great for an integer.
  double count(ArrayRef<Index> indices) const;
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

/// Names the dims of an op's operands, by its signature. New indices are summed over.
class Naming {
public:
  Naming(IndexTable &table, Operation *op, ArrayRef<Index> result);
  Indices getIndices(OpOperand &operand);
  /// The result's indices along which coordinates say where the op writes.
  Indices getIndexed() const;

  Indices summed;

private:
  IndexTable &table;
  Signature signature;
  llvm::SmallDenseMap<unsigned, Index> named;
};

struct Atom {
  Value tensor;
  Indices indices;
  bool isDivisor = false;
  bool operator==(const Atom &) const = default;
};

/// `atom` with a dim for each of `indices`, which hold all of its own.
Expr spread(Builder &b, const Atom &atom, ArrayRef<Index> indices, const IndexTable &table);
/// Combines along the indices that `kept` lacks.
Atom reduceTo(Builder &b, const Atom &atom, ArrayRef<Index> kept, Combiner combiner);
Atom contract(Builder &b, const Atom &lhs, const Atom &rhs, ArrayRef<Index> result,
              const IndexTable &table);

} // namespace vmesh::algebra
