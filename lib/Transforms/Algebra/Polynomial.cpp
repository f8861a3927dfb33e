//===- Polynomial.cpp - A tensor as a sum of products of others -----------===//

#include "Polynomial.h"

#include "vmesh/Dialect/VMesh/IR/Syntax.h"

namespace vmesh::algebra {

static bool isBuiltin(Value tensor) { return isa<RankedTensorType>(tensor.getType()); }

std::optional<double> getSplat(Value tensor) {
  auto full = tensor.getDefiningOp<FullOp>();
  return full && isBuiltin(tensor) ? std::optional(toDouble(full.getValue())) : std::nullopt;
}

Role getRole(Operation *op) {
  if (!op || op->getNumResults() != 1 || !isa<VMeshDialect>(op->getDialect()))
    return Role::None;
  Type element = getElementType(op->getResult(0));
  if ((!element.isF32() && !element.isF64()) ||
      llvm::any_of(op->getOperands(), [](Value operand) { return getNumElements(operand) == 0; }) ||
      getNumElements(op->getResult(0)) == 0)
    return Role::None;
  if (isa<BroadcastOp, ReshapeOp, KeepBatchOp, NegOp>(op))
    return Role::View;
  if (isa<AddOp>(op))
    return Role::Add;
  if (isa<MulOp, DivOp>(op))
    return Role::Scale;
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getCombiner() == Combiner::Sum ? Role::Sum : Role::None;
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return scatter.getCombiner() == Combiner::Sum && getSplat(scatter.getTable()) == 0
               ? Role::Scatter
               : Role::None;
  return isa<ContractOp>(op) ? Role::Sum : Role::None;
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
    if (std::optional<double> number = getSplat(tensor))
      return Terms{Term{.scale = *number}};
    if (Operation *op = tensor.getDefiningOp(); op && isOpened(op)) {
      if (auto choice = dyn_cast<SelectOp>(op)) {
        if (choice.getOnTrue() == choice.getOnFalse() || getSplat(choice.getOnFalse()) == 0)
          return expandSelect(choice, indices);
      } else if (getRole(op) == Role::Scatter) {
        return expandScatter(cast<ScatterOp>(op), indices);
      } else if (getRole(op) != Role::None && !isa<ReshapeOp>(op)) {
        return expandArithmetic(op, indices, isLast);
      }
    }
    return Terms{Term{.atoms = {Atom{tensor, Indices(indices)}}}};
  }

private:
  std::optional<Terms> expandArithmetic(Operation *op, ArrayRef<Index> indices, bool isLast) {
    constexpr size_t kMostTerms = 16;
    Naming naming(table, op, indices);
    Terms total;
    if (!isa<AddOp>(op))
      total.push_back({.scale = isa<NegOp>(op) ? -1.0 : 1.0});
    for (OpOperand &operand : op->getOpOperands()) {
      std::optional<Terms> part = expand(operand.get(), naming.getIndices(operand));
      if (!part || (isa<DivOp>(op) && operand.getOperandNumber() == 1 && !invert(*part)))
        return std::nullopt;
      if (isa<AddOp>(op)) {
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

  std::optional<Terms> expandScatter(ScatterOp op, ArrayRef<Index> indices) {
    Naming naming(table, op, indices);
    OpOperand &updates = op.getUpdatesMutable();
    std::optional<Terms> result = expand(updates.get(), naming.getIndices(updates));
    if (!result)
      return std::nullopt;
    Term placing;
    unsigned operand = op.getCoordinates().getBeginOperandIndex();
    for (auto [mapped, row] : llvm::zip_equal(op.getTableDims(), indices)) {
      if (mapped != kNoDim)
        continue;
      OpOperand &coordinate = op->getOpOperand(operand++);
      Indices positions = naming.getIndices(coordinate);
      placing.oneHots.push_back({{coordinate.get(), positions}, row});
      whole.examples = unite(whole.examples, intersect(positions, indices));
    }
    placing.summed = naming.summed;
    return multiply(*result, {placing});
  }

  std::optional<Terms> expandSelect(SelectOp op, ArrayRef<Index> indices) {
    Atom condition{op.getCondition(), Indices(indices)};
    auto spread = op.getCondition().getDefiningOp<BroadcastOp>();
    if (spread) {
      Naming naming(table, spread, indices);
      Indices own = naming.getIndices(spread.getInputMutable());
      if (naming.summed.empty())
        condition = {spread.getInput(), own};
    }
    std::optional<Terms> result = expand(op.getOnTrue(), indices);
    if (result && op.getOnTrue() == op.getOnFalse())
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
