//===- Indices.cpp - Tensors whose dims are named, as in an einsum --------===//

#include "Indices.h"
#include "vmesh/Dialect/VMesh/IR/ContractionOps.h"

namespace vmesh::algebra {

Indices unite(ArrayRef<Index> first, ArrayRef<Index> second) {
  Indices all(first);
  for (Index index : second)
    if (!llvm::is_contained(all, index))
      all.push_back(index);
  return all;
}

Indices intersect(ArrayRef<Index> first, ArrayRef<Index> second) {
  return llvm::filter_to_vector<4>(first, [&](Index i) { return llvm::is_contained(second, i); });
}

Indices subtract(ArrayRef<Index> first, ArrayRef<Index> second) {
  return llvm::filter_to_vector<4>(first, [&](Index i) { return !llvm::is_contained(second, i); });
}

SmallVector<int64_t> locate(ArrayRef<Index> indices, ArrayRef<Index> all) {
  return llvm::map_to_vector(indices, [&](Index index) -> int64_t {
    const Index *found = llvm::find(all, index);
    return found == all.end() ? kNoDim : found - all.begin();
  });
}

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

Indices IndexTable::addShape(ArrayRef<int64_t> shape) {
  return llvm::map_to_vector<4>(shape, [&](int64_t size) { return add(size); });
}

double IndexTable::count(ArrayRef<Index> indices) const {
  double elements = 1;
  for (Index index : indices)
    elements *= static_cast<double>(getSize(index));
  return elements;
}

Naming::Naming(IndexTable &table, Operation *op, ArrayRef<Index> result)
    : table(table), signature(getSignatureOf(op)) {
  for (auto [factor, index] : llvm::zip_equal(signature.results[0], result))
    named[factor] = index;
}

Indices Naming::getIndices(OpOperand &operand) {
  Indices indices;
  for (auto [factor, size] :
       llvm::zip_equal(signature.operands[operand.getOperandNumber()], getShape(operand.get()))) {
    auto [entry, isNew] = named.try_emplace(factor);
    if (isNew)
      summed.push_back(entry->second = table.add(size));
    indices.push_back(entry->second);
  }
  return indices;
}

Indices Naming::getIndexed() const {
  Indices indexed;
  for (unsigned factor : signature.results[0])
    if (signature.factors[factor].kind == FactorKind::Indexed)
      indexed.push_back(named.lookup(factor));
  return indexed;
}

Expr spread(Builder &b, const Atom &atom, ArrayRef<Index> indices, const IndexTable &table) {
  return Expr(b, atom.tensor).broadcast(table.getShape(indices), locate(atom.indices, indices));
}

Atom reduceTo(Builder &b, const Atom &atom, ArrayRef<Index> kept, Combiner combiner) {
  SmallVector<int64_t> dims = locate(subtract(atom.indices, kept), atom.indices);
  if (dims.empty())
    return atom;
  return {Expr(b, atom.tensor).reduce(combiner, dims), intersect(atom.indices, kept)};
}

Atom contract(Builder &b, const Atom &lhs, const Atom &rhs, ArrayRef<Index> result,
              const IndexTable &table) {
  // Enough for two operands with the most dims.
  constexpr StringLiteral kLetters = "abcdefghijklmnopqrstuvwxyzABCDEF";
  Indices all = unite(lhs.indices, rhs.indices);
  auto spell = [&](ArrayRef<Index> some) {
    std::string letters;
    for (int64_t position : locate(some, all))
      letters += kLetters[position];
    return letters;
  };
  Einsum einsum{spell(lhs.indices), spell(rhs.indices), spell(result)};
  auto type = RankedTensorType::get(table.getShape(result), getElementType(lhs.tensor));
  return {ContractOp::create(b, type, einsum.str(), lhs.tensor, rhs.tensor), Indices(result)};
}

} // namespace vmesh::algebra
