//===- Polynomial.cpp - A tensor as a sum of products of others -----------===//

#include "Polynomial.h"

#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/Syntax.h"

namespace vmesh::algebra {

std::optional<double> getNumber(Value tensor) {
  Attribute splat = getSplat(tensor);
  return splat ? std::optional(toDouble(splat)) : std::nullopt;
}

Role getRole(Operation *op) {
  Role role = isa_and_present<CastOp>(op) ? Role::Identity : getRoleOf(op);
  if (role == Role::None || role == Role::Select)
    return Role::None;
  auto computeAs = [&](Value tensor) -> Type {
    Type element = getElementType(tensor);
    bool mayWiden = isView(role) || role == Role::Scatter ||
                    (role == Role::Product && tensor != op->getResult(0));
    return element.isBF16() && mayWiden ? getAccumulatorType(element) : element;
  };
  Type element = computeAs(op->getResult(0));
  if ((!element.isF32() && !element.isF64()) || computeAs(op->getOperand(0)) != element ||
      llvm::any_of(op->getOperands(), [](Value operand) { return getNumElements(operand) == 0; }) ||
      getNumElements(op->getResult(0)) == 0)
    return Role::None;
  return role == Role::Scatter && getNumber(op->getOperand(1)) != 0 ? Role::None : role;
}

namespace {

using Terms = SmallVector<Term, 2>;

class Expander {
public:
  /// The ops that `isOpened` names are multiplied out.
  Expander(Polynomial &whole, function_ref<bool(Operation *)> isOpened)
      : whole(whole), table(whole.table), isOpened(isOpened) {}

  std::optional<Terms> expand(Value tensor, ArrayRef<Index> indices, bool isLast = false) {
    constexpr int kMostVisits = 256;
    if (++visits > kMostVisits)
      return std::nullopt;
    if (std::optional<double> number = getNumber(tensor))
      return Terms{Term{.scale = *number}};
    if (Operation *op = tensor.getDefiningOp(); op && isOpened(op)) {
      Role role = getRole(op);
      if (getRoleOf(op) == Role::Select &&
          (op->getOperand(1) == op->getOperand(2) || getNumber(op->getOperand(2)) == 0))
        return expandSelect(op, indices);
      if (role == Role::Scatter)
        return expandScatter(op, indices);
      if (role != Role::None && role != Role::Reshape)
        return expandArithmetic(op, indices, isLast);
    }
    return Terms{Term{.atoms = {Atom{tensor, Indices(indices)}}}};
  }

private:
  std::optional<Terms> expandArithmetic(Operation *op, ArrayRef<Index> indices, bool isLast) {
    constexpr size_t kMostTerms = 16;
    Naming naming(table, op, indices);
    Terms total;
    Role role = getRole(op);
    if (role != Role::Add)
      total.push_back({.scale = role == Role::Negate ? -1.0 : 1.0});
    for (OpOperand &operand : op->getOpOperands()) {
      std::optional<Terms> part = expand(operand.get(), naming.getIndices(operand));
      if (!part || (role == Role::Divide && operand.getOperandNumber() == 1 && !invert(*part)))
        return std::nullopt;
      if (role == Role::Add) {
        total.append(*part);
      } else {
        noteProduct(total, *part, indices);
        total = multiply(total, *part);
      }
      if (total.size() > kMostTerms)
        return std::nullopt;
    }
    for (Term &term : total)
      term.summed.append(naming.summed);
    if (isLast)
      whole.summedLast = naming.summed;
    return total;
  }

  std::optional<Terms> expandScatter(Operation *op, ArrayRef<Index> indices) {
    Naming naming(table, op, indices);
    OpOperand &updates = op->getOpOperand(0);
    std::optional<Terms> result = expand(updates.get(), naming.getIndices(updates));
    if (!result)
      return std::nullopt;
    Term placing;
    for (auto [coordinate, row] :
         llvm::zip_equal(op->getOpOperands().drop_front(2), naming.getIndexed())) {
      Indices positions = naming.getIndices(coordinate);
      placing.oneHots.push_back({{coordinate.get(), positions}, row});
      whole.examples = unite(whole.examples, intersect(positions, indices));
    }
    placing.summed = naming.summed;
    return multiply(*result, {placing});
  }

  std::optional<Terms> expandSelect(Operation *op, ArrayRef<Index> indices) {
    Atom condition{op->getOperand(0), Indices(indices)};
    if (Operation *spread = condition.tensor.getDefiningOp();
        getRoleOf(spread) == Role::Broadcast) {
      Naming naming(table, spread, indices);
      Indices own = naming.getIndices(spread->getOpOperand(0));
      if (naming.summed.empty())
        condition = {spread->getOperand(0), own};
    }
    std::optional<Terms> result = expand(op->getOperand(1), indices);
    if (result && op->getOperand(1) == op->getOperand(2))
      whole.doubts.push_back(condition);
    else if (result)
      for (Term &term : *result)
        term.masks.push_back(condition);
    return result;
  }

  void noteProduct(const Terms &lhs, const Terms &rhs, ArrayRef<Index> result) {
    auto isSum = [&](const Terms &x) { return x.size() > 1 || table.count(x[0].summed) > 1; };
    auto varies = [](const Term &x) { return !x.atoms.empty() || !x.oneHots.empty(); };
    auto isSpreadOver = [&](const Terms &x, const Terms &sum) {
      return llvm::any_of(x, varies) && (isSum(sum) || !sum[0].oneHots.empty());
    };
    whole.multipliesSums |= isSum(lhs) && isSum(rhs);
    whole.distributes |= isSpreadOver(lhs, rhs) || isSpreadOver(rhs, lhs);
    auto isAtom = [&](const Terms &x) {
      return !isSum(x) && x[0].atoms.size() == 1 && x[0].oneHots.empty();
    };
    if (isAtom(lhs) && isAtom(rhs))
      whole.examples = unite(whole.examples, intersect(intersect(result, lhs[0].atoms[0].indices),
                                                       rhs[0].atoms[0].indices));
  }

  static Terms multiply(const Terms &lhs, const Terms &rhs) {
    Terms product;
    for (const Term &left : lhs) {
      for (const Term &right : rhs) {
        Term &term = product.emplace_back(left);
        term.scale *= right.scale;
        term.atoms.append(right.atoms);
        term.oneHots.append(right.oneHots);
        for (const Atom &mask : right.masks)
          if (!llvm::is_contained(term.masks, mask))
            term.masks.push_back(mask);
        term.summed.append(right.summed);
      }
    }
    return product;
  }

  bool invert(Terms &divisor) const {
    Term &term = divisor.front();
    if (divisor.size() != 1 || !term.oneHots.empty() || !term.masks.empty() ||
        table.count(term.summed) != 1)
      return false;
    term.scale = 1 / term.scale;
    for (Atom &atom : term.atoms)
      atom.isDivisor = !atom.isDivisor;
    return true;
  }

  Polynomial &whole;
  IndexTable &table;
  function_ref<bool(Operation *)> isOpened;
  int visits = 0;
};

} // namespace

std::optional<Polynomial> multiplyOut(Builder &b, FactoredSumOp op) {
  Operation *before = op->getPrevNode();
  b.setInsertionPoint(op);
  Value sum = op.decompose(b).front();
  DenseSet<Operation *> copies;
  for (Operation *copy = op->getPrevNode(); copy != before; copy = copy->getPrevNode())
    copies.insert(copy);

  Polynomial polynomial;
  polynomial.indices = polynomial.table.addShape(getShape(sum));
  auto isCopy = [&](Operation *other) { return copies.contains(other); };
  std::optional<Terms> terms =
      Expander(polynomial, isCopy).expand(sum, polynomial.indices, /*isLast=*/true);
  if (!terms)
    return std::nullopt;
  polynomial.terms = std::move(*terms);
  return polynomial;
}

} // namespace vmesh::algebra
