//===- Polynomial.cpp - A tensor as a sum of products of others -----------===//

#include "Polynomial.h"

#include "vmesh/Dialect/VMesh/IR/Syntax.h"

namespace vmesh::algebra {

Index IndexTable::add(int64_t size) {
  entries.push_back({size, {}});
  return entries.size() - 1;
}

SmallVector<int64_t> IndexTable::getShape(ArrayRef<Index> indices) const {
  return llvm::map_to_vector(indices, [&](Index index) { return getSize(index); });
}

Indices IndexTable::getLeaves(ArrayRef<Index> indices) const {
  Indices leaves;
  for (Index index : indices) {
    if (entries[index].parts.empty())
      leaves.push_back(index);
    else
      leaves.append(getLeaves(entries[index].parts));
  }
  return leaves;
}

std::optional<Indices> IndexTable::regroup(ArrayRef<Index> indices, ArrayRef<int64_t> shape) {
  Indices grouped, pending(llvm::reverse(indices));
  for (int64_t size : shape) {
    while (size != 1 && getSize(pending.back()) == 1)
      pending.pop_back();
    if (!pending.empty() && getSize(pending.back()) == size) {
      grouped.push_back(pending.pop_back_val());
      continue;
    }
    Indices parts;
    for (int64_t needed = size; needed > 1;) {
      Index next = pending.pop_back_val();
      int64_t offered = getSize(next);
      if (needed % offered == 0) {
        parts.push_back(next);
        needed /= offered;
        continue;
      }
      if (entries[next].parts.empty()) {
        if (offered % needed != 0)
          return std::nullopt;
        Indices halves = {add(needed), add(offered / needed)};
        entries[next].parts = halves;
      }
      llvm::append_range(pending, llvm::reverse(entries[next].parts));
    }
    grouped.push_back(add(size));
    entries.back().parts = parts;
  }
  return grouped;
}

static bool isBuiltin(Value tensor) { return isa<RankedTensorType>(tensor.getType()); }

static std::optional<double> getSplat(Value tensor) {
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

class Expander {
public:
  Expander(IndexTable &table, function_ref<bool(Operation *)> isOpened)
      : table(table), isOpened(isOpened) {}

  std::optional<Polynomial> expand(Value tensor, ArrayRef<Index> indices) {
    constexpr int kMostVisits = 256;
    if (++visits > kMostVisits)
      return std::nullopt;
    if (std::optional<double> number = getSplat(tensor))
      return Polynomial{Term{*number, {}, {}, {}}};
    Operation *op = tensor.getDefiningOp();
    // A factor's broadcast is always opened, so that the factor has only the indices it varies by.
    if (!op || !(isOpened(op) || (isa<BroadcastOp>(op) && isBuiltin(tensor))))
      return Polynomial{Term{1, {Atom{tensor, Indices(indices)}}, {}, {}}};

    if (isa<KeepBatchOp>(op))
      return expand(op->getOperand(0), indices);
    if (auto reshape = dyn_cast<ReshapeOp>(op)) {
      std::optional<Indices> grouped = table.regroup(indices, getShape(reshape.getInput()));
      return grouped ? expand(reshape.getInput(), *grouped) : std::nullopt;
    }
    if (auto scatter = dyn_cast<ScatterOp>(op))
      return expandScatter(scatter, indices);
    return expandArithmetic(op, indices);
  }

private:
  /// Names the dims of an op's operands, by its signature. New indices are summed over.
  class Naming {
  public:
    Naming(IndexTable &table, Operation *op, ArrayRef<Index> result)
        : table(table), signature(cast<SignatureOpInterface>(op).getSignature()) {
      for (auto [factor, index] : llvm::zip_equal(signature.results[0], result))
        named[factor] = index;
    }

    Indices getIndices(OpOperand &operand) {
      Indices indices;
      for (auto [factor, size] : llvm::zip_equal(signature.operands[operand.getOperandNumber()],
                                                 getShape(operand.get()))) {
        auto [entry, isNew] = named.try_emplace(factor);
        if (isNew)
          summed.push_back(entry->second = table.add(size));
        indices.push_back(entry->second);
      }
      return indices;
    }

    Indices summed;

  private:
    IndexTable &table;
    Signature signature;
    llvm::SmallDenseMap<unsigned, Index> named;
  };

  std::optional<Polynomial> expandArithmetic(Operation *op, ArrayRef<Index> indices) {
    constexpr size_t kMostTerms = 16;
    Naming naming(table, op, indices);
    Polynomial total;
    if (!isa<AddOp>(op))
      total.push_back({isa<NegOp>(op) ? -1.0 : 1.0, {}, {}, {}});
    for (OpOperand &operand : op->getOpOperands()) {
      std::optional<Polynomial> part = expand(operand.get(), naming.getIndices(operand));
      if (!part || (isa<DivOp>(op) && operand.getOperandNumber() == 1 && !invert(*part)))
        return std::nullopt;
      if (isa<AddOp>(op))
        total.append(*part);
      else
        total = multiply(total, *part);
      if (total.size() > kMostTerms)
        return std::nullopt;
    }
    for (Term &term : total)
      term.summed.append(naming.summed);
    return total;
  }

  std::optional<Polynomial> expandScatter(ScatterOp op, ArrayRef<Index> indices) {
    Naming naming(table, op, indices);
    OpOperand &updates = op.getUpdatesMutable();
    std::optional<Polynomial> result = expand(updates.get(), naming.getIndices(updates));
    if (!result)
      return std::nullopt;
    Term placing;
    unsigned operand = op.getCoordinates().getBeginOperandIndex();
    for (auto [mapped, row] : llvm::zip_equal(op.getTableDims(), indices)) {
      if (mapped != kNoDim)
        continue;
      OpOperand &coordinate = op->getOpOperand(operand++);
      placing.oneHots.push_back({{coordinate.get(), naming.getIndices(coordinate)}, row});
    }
    placing.summed = naming.summed;
    return multiply(*result, {placing});
  }

  static Polynomial multiply(const Polynomial &lhs, const Polynomial &rhs) {
    Polynomial product;
    for (const Term &left : lhs) {
      for (const Term &right : rhs) {
        Term &term = product.emplace_back(left);
        term.scale *= right.scale;
        term.atoms.append(right.atoms);
        term.oneHots.append(right.oneHots);
        term.summed.append(right.summed);
      }
    }
    return product;
  }

  bool invert(Polynomial &divisor) const {
    Term &term = divisor.front();
    if (divisor.size() != 1 || !term.oneHots.empty() ||
        countElements(table.getShape(term.summed)) != 1)
      return false;
    term.scale = 1 / term.scale;
    for (Atom &atom : term.atoms)
      atom.isDivisor = !atom.isDivisor;
    return true;
  }

  IndexTable &table;
  function_ref<bool(Operation *)> isOpened;
  int visits = 0;
};

} // namespace

std::optional<Polynomial> expand(Value tensor, ArrayRef<Index> indices, IndexTable &table,
                                 function_ref<bool(Operation *)> isOpened) {
  return Expander(table, isOpened).expand(tensor, indices);
}

} // namespace vmesh::algebra
