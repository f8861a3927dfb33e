//===- Polynomial.h - A tensor as a sum of products of others -------------===//

#pragma once

#include "Indices.h"
#include "vmesh/Dialect/VMesh/IR/AlgebraOps.h"

namespace vmesh::algebra {

/// The op's own role, if it works on f32 or f64 and has elements. A scatter must add into zeros.
/// bf16 has the range of f32, so rounding to it on the way to a sum counts as the identity.
/// `op` may be null.
Role getRole(Operation *op);
/// Whether it moves, copies or negates the elements of its first operand.
inline bool isView(Role role) {
  return llvm::is_contained({Role::Identity, Role::Broadcast, Role::Reshape, Role::Negate}, role);
}
/// Whether it multiplies element by element, or divides its first operand.
inline bool scales(Role role) { return role == Role::Multiply || role == Role::Divide; }
/// Whether it sums along some dims: of one tensor, or of a product.
inline bool sums(Role role) { return role == Role::Sum || role == Role::Product; }

/// The value of all the elements, if the tensor is written as that.
std::optional<double> getNumber(Value tensor);

/// One where `row` equals the coordinate, and zero elsewhere. A scatter is a product with it.
struct OneHot {
  Atom coordinate;
  Index row;
};

struct Term {
  double scale = 1;
  SmallVector<Atom, 4> atoms;
  SmallVector<OneHot, 1> oneHots;
  /// Booleans. The term is zero where one is false, whatever the atoms hold there.
  SmallVector<Atom, 1> masks;
  Indices summed;
};

struct Polynomial {
  IndexTable table;
  /// The indices of the result.
  Indices indices;
  SmallVector<Term, 2> terms;
  /// The indices that the last op sums over. The terms' others are summed before that.
  Indices summedLast;
  /// The indices that both factors of a product have and keep: the examples, under a vmap.
  Indices examples;
  /// Booleans that are true where another sum has found that the products cancel.
  SmallVector<Atom, 1> doubts;
  /// Whether a sum was multiplied out with a tensor, and whether with another sum.
  bool distributes = false, multipliesSums = false;
};

/// Copies the region of `op` to just before it, where it leaves `b`, and multiplies it out. Null
/// if that gives too many terms. The caller erases the copies that it does not use.
std::optional<Polynomial> multiplyOut(Builder &b, FactoredSumOp op);

} // namespace vmesh::algebra
