//===- Evaluation.cpp - A polynomial as ops, in the cheapest order --------===//
//
// For each term:
//
// 1. Take out its one-hots. Other factors are read at the coordinate, which leaves a mask if the
//    row is summed over, and a scatter if the result has it.
// 2. Find the cheapest order of pairwise products, by dynamic programming over subsets of factors.
// 3. Build them, and sum over each index as soon as no other factor has it.
//
//===----------------------------------------------------------------------===//

#include "Evaluation.h"

#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"

#include <cmath>

namespace vmesh::algebra {

namespace {

/// The order in which to multiply some atoms. A subset of them is a mask of bits.
class ProductOrder {
public:
  static constexpr size_t kMostAtoms = 8;

  ProductOrder(ArrayRef<Atom> atoms, ArrayRef<Index> result, const IndexTable &table)
      : table(table), subsets(size_t{1} << atoms.size()) {
    for (unsigned subset : llvm::seq<unsigned>(1, subsets.size())) {
      Indices inside, outside(result);
      for (auto [position, atom] : llvm::enumerate(atoms)) {
        Indices &side = subset >> position & 1 ? inside : outside;
        side = unite(side, atom.indices);
      }
      subsets[subset].kept = intersect(inside, outside);
      chooseSplit(subset);
    }
  }

  unsigned getAll() const { return subsets.size() - 1; }
  bool exists() const { return std::isfinite(subsets.back().cost); }
  /// The indices of a subset's product.
  ArrayRef<Index> getKept(unsigned subset) const { return subsets[subset].kept; }
  /// One of the two subsets that are multiplied last.
  unsigned getHalf(unsigned subset) const { return subsets[subset].half; }

private:
  double count(ArrayRef<Index> indices) const { return table.count(indices); }

  void chooseSplit(unsigned subset) {
    constexpr double kMostElements = 0x1p48;
    Subset &own = subsets[subset];
    if (llvm::has_single_bit(subset)) {
      own.cost = 0;
      return;
    }
    for (unsigned half = (subset - 1) & subset; half > 0; half = (half - 1) & subset) {
      const Subset &left = subsets[half], &right = subsets[subset ^ half];
      Indices all = unite(left.kept, right.kept);
      if (std::ssize(all) > kMaxNdim || count(all) > kMostElements)
        continue;
      double cost = left.cost + right.cost + kStepCost * count(all) +
                    kElementCost * (count(left.kept) + count(right.kept) + count(own.kept));
      if (cost <= own.cost)
        std::tie(own.cost, own.half) = std::pair(cost, half);
    }
  }

  struct Subset {
    Indices kept;
    double cost = INFINITY;
    unsigned half = 0;
  };
  const IndexTable &table;
  std::vector<Subset> subsets;
};

class TermBuilder {
public:
  TermBuilder(Builder &b, const Term &term, ArrayRef<Index> result, Type element,
              const IndexTable &table)
      : b(b), term(term), result(result), element(element), table(table) {}

  /// `total` plus the term, or null. `total` may be null too, and then stands for zero.
  Value addTo(Value total) {
    if (!takeOutOneHots())
      return nullptr;
    Indices rows, positions;
    for (const OneHot &oneHot : scattered) {
      rows.push_back(oneHot.row);
      positions = unite(positions, oneHot.coordinate.indices);
    }
    Indices wanted = scattered.empty() ? Indices(result) : unite(positions, subtract(result, rows));
    Value product = intersect(rows, positions).empty() ? buildProduct(wanted) : nullptr;
    if (!product || scattered.empty())
      return total && product ? Expr(b, total) + Expr(b, product) : product;

    llvm::sort(scattered, [&](const OneHot &x, const OneHot &y) {
      return llvm::find(result, x.row) < llvm::find(result, y.row);
    });
    auto coordinates = llvm::map_to_vector(
        scattered, [&](const OneHot &x) -> Value { return spread(x.coordinate, positions); });
    if (!total)
      total = full(result, 0);
    return ScatterOp::create(b, total.getType(), CombinerAttr::get(b.getContext(), Combiner::Sum),
                             product, total, coordinates, locate(result, wanted),
                             locate(positions, wanted), /*unchecked=*/true);
  }

private:
  Type getType(ArrayRef<Index> indices) const {
    return RankedTensorType::get(table.getShape(indices), element);
  }
  Expr full(ArrayRef<Index> indices, double number) {
    return Expr::full(b, table.getShape(indices), element, b.getF64FloatAttr(number));
  }
  Expr spread(const Atom &atom, ArrayRef<Index> indices) {
    return algebra::spread(b, atom, indices, table);
  }

  bool takeOutOneHots() {
    while (!term.oneHots.empty()) {
      OneHot taken = term.oneHots.pop_back_val();
      const auto &[coordinate, row] = taken;
      if (llvm::any_of(llvm::concat<OneHot>(term.oneHots, scattered), [&](const OneHot &other) {
            return llvm::is_contained(other.coordinate.indices, row);
          }))
        return false;
      for (Atom &atom : term.atoms) {
        if (!llvm::is_contained(atom.indices, row))
          continue;
        Indices read = unite(coordinate.indices, subtract(atom.indices, row));
        if (std::ssize(read) > kMaxNdim)
          return false;
        atom = {GatherOp::create(b, getType(read), atom.tensor, coordinate.tensor,
                                 locate(atom.indices, read), locate(coordinate.indices, read),
                                 /*unchecked=*/true),
                read};
      }

      auto *twin = llvm::find_if(term.oneHots, [&](const OneHot &x) { return x.row == row; });
      if (twin != term.oneHots.end()) {
        Indices pairs = unite(coordinate.indices, twin->coordinate.indices);
        if (std::ssize(pairs) > kMaxNdim)
          return false;
        addMask(spread(coordinate, pairs).equals(spread(twin->coordinate, pairs)), pairs);
      } else if (llvm::is_contained(result, row)) {
        scattered.push_back(taken);
      } else {
        Expr at(b, coordinate.tensor);
        addMask((at >= 0) & (at < table.getSize(row)), coordinate.indices);
        llvm::erase(term.summed, row);
      }
    }
    return true;
  }

  void addMask(Expr condition, const Indices &indices) {
    term.atoms.push_back({condition.cast(element), indices});
  }

  Value buildProduct(ArrayRef<Index> wanted) {
    if (term.atoms.size() > ProductOrder::kMostAtoms || std::ssize(wanted) > kMaxNdim)
      return nullptr;
    // A sum over an index that no factor has is a count.
    Indices unused = subtract(term.summed, wanted);
    for (const Atom &atom : term.atoms)
      unused = subtract(unused, atom.indices);
    for (int64_t size : table.getShape(unused))
      term.scale *= static_cast<double>(size);
    if (term.atoms.empty())
      return full(wanted, term.scale);
    if (term.scale != 1) {
      Atom *least = llvm::min_element(term.atoms, [](const Atom &x, const Atom &y) {
        return getNumElements(x.tensor) < getNumElements(y.tensor);
      });
      least->tensor = Expr(b, least->tensor) * term.scale;
    }
    ProductOrder order(term.atoms, wanted, table);
    if (!order.exists())
      return nullptr;
    return spread(build(order, order.getAll(), wanted), wanted);
  }

  /// Those of the product's indices that `preferred` has come first, and in that order.
  Atom build(const ProductOrder &order, unsigned subset, ArrayRef<Index> preferred) {
    ArrayRef<Index> kept = order.getKept(subset);
    if (llvm::has_single_bit(subset))
      return reduceTo(b, term.atoms[llvm::countr_zero(subset)], kept, Combiner::Sum);
    unsigned half = order.getHalf(subset);
    Atom lhs = build(order, half, {}), rhs = build(order, subset ^ half, {});
    Indices all = unite(lhs.indices, rhs.indices);
    if (all.size() == kept.size()) {
      // The larger operand is read in order.
      if (getNumElements(rhs.tensor) > getNumElements(lhs.tensor))
        all = unite(rhs.indices, lhs.indices);
      all = intersect(unite(preferred, all), kept);
      return {spread(lhs, all) * spread(rhs, all), all};
    }

    Indices indices =
        intersect(unite(unite(preferred, intersect(lhs.indices, rhs.indices)), all), kept);
    return contract(b, lhs, rhs, indices, table);
  }

  Builder &b;
  Term term;
  ArrayRef<Index> result;
  Type element;
  const IndexTable &table;
  /// The one-hots whose rows the result has.
  SmallVector<OneHot, 1> scattered;
};

} // namespace

/// A mask goes on every atom that has its indices, since any of them may hold NaN there.
static void applyDivisorsAndMasks(Builder &b, Term &term, Type element, const IndexTable &table) {
  for (Atom &atom : term.atoms) {
    Expr tensor(b, atom.tensor);
    if (std::exchange(atom.isDivisor, false))
      atom.tensor = tensor.scalar(1) / tensor;
  }
  for (const Atom &mask : std::exchange(term.masks, {})) {
    bool isApplied = false;
    for (Atom &atom : term.atoms) {
      if (!subtract(mask.indices, atom.indices).empty())
        continue;
      atom.tensor = select(spread(b, mask, atom.indices, table), Expr(b, atom.tensor), 0);
      isApplied = true;
    }
    if (!isApplied)
      term.atoms.push_back({Expr(b, mask.tensor).cast(element), mask.indices});
  }
}

/// The sums that were multiplied out are taken last, so that their terms can be measured.
static std::optional<Evaluation> evaluateWithSize(Builder &b, const Polynomial &polynomial,
                                                  Type element) {
  Evaluation total;
  auto add = [&](Value &sum, Value tensor, const Indices &indices) {
    Expr part(b, reduceTo(b, {tensor, indices}, polynomial.indices, Combiner::Sum).tensor);
    sum = sum ? Expr(b, sum) + part : part;
  };
  for (Term term : polynomial.terms) {
    Indices inner = subtract(term.summed, polynomial.summedLast);
    llvm::erase_if(inner, [&](Index index) { return polynomial.table.getSize(index) == 1; });
    term.summed = subtract(term.summed, inner);
    Indices indices = unite(polynomial.indices, inner);
    if (std::ssize(indices) > kMaxNdim || polynomial.table.count(indices) > kMaxElements)
      return std::nullopt;
    Value terms = TermBuilder(b, term, indices, element, polynomial.table).addTo(nullptr);
    if (!terms)
      return std::nullopt;
    add(total.sum, terms, indices);
    add(total.size, Expr(b, terms).apply<AbsOp>(), indices);
  }
  return total;
}

std::optional<Evaluation> evaluate(Builder &b, Polynomial &polynomial, Type element) {
  for (Term &term : polynomial.terms)
    applyDivisorsAndMasks(b, term, element, polynomial.table);
  if (polynomial.multipliesSums)
    return evaluateWithSize(b, polynomial, element);
  Value total;
  // A scatter comes last, so that it adds into the other terms and needs no zeros.
  for (bool hasOneHots : {false, true}) {
    for (const Term &term : polynomial.terms) {
      if (term.oneHots.empty() == hasOneHots)
        continue;
      total = TermBuilder(b, term, polynomial.indices, element, polynomial.table).addTo(total);
      if (!total)
        return std::nullopt;
    }
  }
  return Evaluation{total, nullptr};
}

} // namespace vmesh::algebra
