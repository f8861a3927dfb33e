//===- Accuracy.cpp - Where a sum that is taken from its factors may be wrong ===//
//
// Let the terms of a product be k times as large as their sum. As it is written, the product loses
// log k bits, and so does any sum of it. Taken from the factors, a sum can be worse in three ways.
//
// 1. The square of the product loses twice as many bits. Its terms are k^2 times as large as it is.
// 2. The product is divided by its own norm, and the two have not lost the same bits.
// 3. A factor is not finite, or a product of some factors overflows or underflows.
//
//===----------------------------------------------------------------------===//

#include "Accuracy.h"

#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"

#include <cmath>

namespace vmesh::algebra {

/// How many times as large as a square its terms may be: before the square is doubted, which has
/// then lost 8 bits, and before the other sums are, which have then lost 6.
constexpr double kMostForSquare = 0x1p8, kMostForOthers = 0x1p12;

bool onlyReorders(const Polynomial &polynomial) {
  constexpr double kMostScale = 0x1p24;
  return !polynomial.distributes && llvm::all_of(polynomial.terms, [&](const Term &term) {
    auto isSummedInAll = [&](Index index) {
      return polynomial.table.getSize(index) == 1 || llvm::all_of(term.atoms, [&](const Atom &x) {
               return llvm::is_contained(x.indices, index);
             });
    };
    auto isKept = [&](const OneHot &x) { return llvm::is_contained(polynomial.indices, x.row); };
    return term.atoms.size() <= (term.oneHots.empty() ? 2 : 1) &&
           llvm::none_of(term.atoms, std::mem_fn(&Atom::isDivisor)) &&
           (term.atoms.size() < 2 || llvm::all_of(term.summed, isSummedInAll)) &&
           llvm::all_of(term.oneHots, isKept) && std::abs(term.scale) <= kMostScale &&
           std::abs(term.scale) >= 1 / kMostScale;
  });
}

template <typename T>
static std::pair<double, double> getLimits() {
  return {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
}

/// The least normal number, and the greatest.
static std::pair<double, double> getLimits(Type element) {
  return element.isF32() ? getLimits<float>() : getLimits<double>();
}

/// True at those of `indices` where a product of some of the term's factors may leave the range.
static Expr leavesRange(Builder &b, const Polynomial &polynomial, const Term &term,
                        ArrayRef<Index> indices, Type element) {
  // Subnormal numbers must be far below the largest elements. If they are not, the loop as it is
  // written meets them too, unless a later factor makes what they have lost much larger.
  constexpr double kHeadroom = 0x1p26, kMostGrowth = 0x1p8;
  const IndexTable &table = polynomial.table;
  auto number = [&](double x) {
    return Expr::full(b, table.getShape(indices), element, b.getF64FloatAttr(x));
  };
  double scale = term.scale == 0 ? 1 : std::abs(term.scale);
  Expr large = number(scale < 1 ? 1 : scale), small = number(scale < 1 ? scale : 1);
  for (const Atom &atom : term.atoms) {
    Atom sizes{Expr(b, atom.tensor).apply<AbsOp>(), atom.indices};
    Expr greatest = spread(b, reduceTo(b, sizes, indices, Combiner::Max), indices, table);
    large = large * max(greatest, greatest.scalar(1));
    small = small * select(greatest.compare(Predicate::Ne, 0) & (greatest < 1), greatest, 1);
  }
  auto [least, most] = getLimits(element);
  double count = table.count(term.summed) * static_cast<double>(polynomial.terms.size());
  // No comparison holds for NaN.
  Expr isSafe = (large < most / 2 / count) & ((small >= least * kHeadroom) | (large < kMostGrowth));
  return isSafe.apply<NotOp>();
}

Verdict judge(Builder &b, const Polynomial &polynomial, const Evaluation &evaluation) {
  const IndexTable &table = polynomial.table;
  ArrayRef<Index> result = polynomial.indices;
  Expr sum(b, evaluation.sum);
  // Each example has its own range, so that a small one is not hidden by the others.
  Indices indices = evaluation.size ? unite(result, polynomial.examples) : polynomial.examples;
  if (std::ssize(indices) > kMaxNdim)
    indices = Indices(result);
  std::optional<Expr> leaves;
  for (const Term &term : polynomial.terms) {
    Expr own = leavesRange(b, polynomial, term, indices, sum.element());
    leaves = leaves ? *leaves | own : own;
  }
  Atom outOfRange = reduceTo(b, {*leaves, indices}, result, Combiner::Max);

  Verdict verdict{{outOfRange}, spread(b, outOfRange, result, table)};
  for (const Atom &doubt : polynomial.doubts)
    verdict.doubts.push_back(reduceTo(b, doubt, result, Combiner::Max));
  if (!evaluation.size)
    return verdict;
  Expr size(b, evaluation.size), magnitude = sum.apply<AbsOp>();
  auto cancels = [&](double most) { return magnitude * most < size; };
  // Subnormal terms are rounded so coarsely that a square may come out negative.
  Expr isSubnormal = (magnitude < getLimits(sum.element()).first) & size.compare(Predicate::Gt, 0);
  verdict.doubts.push_back({cancels(kMostForSquare) | isSubnormal, Indices(result)});
  verdict.cancelled = Expr(b, verdict.cancelled) | cancels(kMostForOthers);
  return verdict;
}

} // namespace vmesh::algebra
