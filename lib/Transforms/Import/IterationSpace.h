//===- IterationSpace.h - Tensors over the loops of a linalg op -----------===//

#pragma once

#include "Importer.h"

namespace vmesh::upstream {

using Loops = SmallVector<int64_t>;

/// A scalar of a linalg body, for all iterations at once. It has a dim only for each loop that it
/// varies along, so nothing is as large as the iteration space unless the body makes it so.
struct Term {
  Expr value;
  Loops loops;
};

class IterationSpace {
public:
  IterationSpace(Builder &builder, Operation *op, ArrayRef<int64_t> sizes,
                 ArrayRef<unsigned> reductionLoops)
      : b(builder), op(op), sizes(sizes), reductionLoops(reductionLoops) {}

  int64_t getNumLoops() const { return std::ssize(sizes); }
  SmallVector<int64_t> getShape(ArrayRef<int64_t> loops) const;

  /// The counter of `loop`.
  Term getIndex(int64_t loop) const { return {Expr::arange(b, sizes[loop]), {loop}}; }
  /// The element of `tensor` that `map` names in each iteration.
  Term read(Expr tensor, AffineMap map) const;
  /// `term` with a dim for each of `loops`, which include its own.
  Expr spread(const Term &term, ArrayRef<int64_t> loops) const;

private:
  std::optional<Term> readWindows(Expr tensor, AffineMap map) const;
  Expr evaluate(AffineExpr expr, ArrayRef<int64_t> loops) const;

  Builder &b;
  Operation *op;
  SmallVector<int64_t> sizes;
  SmallVector<unsigned> reductionLoops;
};

} // namespace vmesh::upstream
