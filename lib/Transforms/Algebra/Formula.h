//===- Formula.h - A sum and the ops behind it, as one factored sum -------===//

#pragma once

#include "Polynomial.h"
#include "vmesh/Dialect/VMesh/IR/AlgebraOps.h"

#include <deque>
#include <map>

namespace vmesh::algebra {

/// The ops that lead to a sum, with every dim named. A reshape is gone: it has cut the indices of
/// all the tensors. So each index can be split, as it could before the product was flattened.
class Formula {
public:
  /// Reads the ops that `isOpened` names. Null if a reshape cuts across dims, or they are too many.
  static std::unique_ptr<Formula> read(Value sum, function_ref<bool(Operation *)> isOpened);

  /// If this scales a product that `earlier` squares, that must say where the product cancels.
  void heed(Formula &earlier);

  struct Weighed {
    Value product;
    /// Its dims that are not the examples'.
    SmallVector<int64_t> ownDims;
  };
  /// If this adds up a product of each example's times a weight, and heeds no other sum.
  std::optional<Weighed> findUnheededWeights() const;

  /// Builds a factored sum, and gives a value in the old one's shape. Those that it heeds come
  /// first. Null if a tensor would have too many dims; the caller erases what was built by then.
  Value build(Builder &b);
  FactoredSumOp getOp() const { return built; }

private:
  struct Node {
    Value value;
    Indices indices;
    /// Null for an operand of the factored sum, or a number.
    Operation *op = nullptr;
    Indices summed;
    /// What it reads, and at which indices. A scatter reads its updates, and then its coordinates.
    SmallVector<std::pair<const Node *, Indices>, 2> inputs;
    /// How many sums are multiplied together in it.
    int degree = 0;
  };
  /// `product` is a node of this formula, and `theirs` the same value in `earlier`.
  struct Heeded {
    const Formula *earlier;
    const Node *product, *theirs;
  };
  class Writer;

  const Node *read(Value value, ArrayRef<Index> indices, function_ref<bool(Operation *)> isOpened);
  const Node *readOp(Node node, function_ref<bool(Operation *)> isOpened);
  bool allFactorsHave(const Node &node, ArrayRef<Index> leaves) const;
  /// What the earlier sum says, with the indices that the product has here.
  Atom getCancelled(Builder &b, const Heeded &heeded) const;

  IndexTable table;
  std::deque<Node> nodes;
  std::map<std::pair<void *, Indices>, const Node *> known;
  const Node *root = nullptr;
  bool isSquare = false, isScaled = false, isHeeded = false;
  SmallVector<Heeded, 1> heeded;
  FactoredSumOp built;
  /// The indices of the results of `built`.
  Indices builtIndices;
};

} // namespace vmesh::algebra
