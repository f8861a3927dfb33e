//===- Signature.cpp - How an op's dims relate ----------------------------===//

#include "vmesh/Interfaces/Signature.h"

#include "llvm/ADT/StringExtras.h"

namespace vmesh {

constexpr unsigned kUnnamed = ~0U;

SignatureBuilder::SignatureBuilder(Operation *op) {
  // Until it is imported as a tensor, a message's peer may be an index.
  for (Value operand : op->getOperands())
    signature.operands.emplace_back(isa<ShapedType>(operand.getType()) ? getNdim(operand) : 0,
                                    kUnnamed);
  for (Value result : op->getResults())
    signature.results.emplace_back(getNdim(result), kUnnamed);
}

SignatureBuilder &SignatureBuilder::add(Factor factor) {
  signature.factors.push_back(std::move(factor));
  return *this;
}

SignatureBuilder &SignatureBuilder::name(unsigned tensor, DimFactors &dims, int64_t dim) {
  unsigned factor = signature.factors.size() - 1;
  if (dims[dim] == kUnnamed || !signature.factors[factor].sizeWithinDim) {
    dims[dim] = factor;
    return *this;
  }
  auto *product = llvm::find_if(signature.products, [&](const Product &known) {
    return known.tensor == tensor && known.dim == dim;
  });
  if (product == signature.products.end())
    product = &signature.products.emplace_back(Product{tensor, dim, {dims[dim]}});
  product->factors.push_back(factor);
  return *this;
}

SignatureBuilder &SignatureBuilder::operand(unsigned index, int64_t dim) {
  return name(index, signature.operands[index], dim);
}

SignatureBuilder &SignatureBuilder::result(unsigned index, int64_t dim) {
  return name(signature.operands.size() + index, signature.results[index], dim);
}

SignatureBuilder &SignatureBuilder::withinDim(int64_t size, std::array<int64_t, 2> units) {
  signature.factors.back().sizeWithinDim = size;
  signature.factors.back().units = units;
  return *this;
}

SignatureBuilder &SignatureBuilder::variesInSize() {
  signature.factors.back().variesInSize = true;
  return *this;
}

SignatureBuilder &SignatureBuilder::moved(ArrayRef<Window> windows) {
  add({FactorKind::Moved});
  signature.factors.back().windows.assign(windows);
  return variesInSize();
}

SignatureBuilder &SignatureBuilder::parallelInAll(int64_t ndim, ArrayRef<int64_t> except) {
  for (int64_t dim : llvm::seq(ndim)) {
    if (llvm::is_contained(except, dim))
      continue;
    parallel();
    for (DimFactors &tensor : llvm::concat<DimFactors>(signature.operands, signature.results))
      tensor[dim] = signature.factors.size() - 1;
  }
  return *this;
}

SignatureBuilder &SignatureBuilder::linearIn(ArrayRef<unsigned> operands) {
  signature.linearSets.emplace_back(operands);
  return *this;
}

SignatureBuilder &SignatureBuilder::accumulatesInto(unsigned operand) {
  signature.accumulator = operand;
  return *this;
}

SignatureBuilder &SignatureBuilder::mayLackFactors(unsigned operand) {
  signature.mayLackFactors.push_back(operand);
  return *this;
}

SignatureBuilder &SignatureBuilder::opaque() {
  signature.opaque = true;
  return *this;
}

Signature SignatureBuilder::build() {
  for (DimFactors &tensor : llvm::concat<DimFactors>(signature.operands, signature.results)) {
    for (unsigned &factor : tensor) {
      if (factor != kUnnamed)
        continue;
      factor = signature.factors.size();
      whole();
    }
  }
  return std::move(signature);
}

static std::string nameFactor(unsigned factor) {
  constexpr unsigned kLetters = 'z' - 'i' + 1;
  return static_cast<char>('i' + factor % kLetters) + std::string(factor / kLetters, '\'');
}

static std::string describeKind(const Factor &factor) {
  switch (factor.kind) {
  case FactorKind::Parallel:
    return factor.sizeWithinDim ? "major " + std::to_string(*factor.sizeWithinDim) : "";
  case FactorKind::Reduced:
    return std::string(getName(factor.combiner));
  case FactorKind::Indexed:
    return "indexed";
  case FactorKind::Scanned:
    return "scanned " + std::string(getName(factor.combiner));
  case FactorKind::Moved:
    return "moved";
  case FactorKind::Merged:
    return "merged";
  case FactorKind::Decomposed:
    return "decomposed";
  case FactorKind::Whole:
    break;
  }
  return "whole";
}

std::string Signature::str() const {
  std::string text;
  llvm::raw_string_ostream out(text);
  unsigned tensor = 0;
  auto printTensors = [&](ArrayRef<DimFactors> tensors) {
    llvm::interleaveComma(tensors, out, [&](const DimFactors &dims) {
      auto names = llvm::map_to_vector(dims, nameFactor);
      for (const Product &product : products)
        if (product.tensor == tensor)
          names[product.dim] = llvm::join(llvm::map_to_vector(product.factors, nameFactor), "*");
      out << "(" << llvm::join(names, " ") << ")";
      ++tensor;
    });
  };
  printTensors(operands);
  out << (operands.empty() ? "-> " : " -> ");
  printTensors(results);
  for (auto [index, factor] : llvm::enumerate(factors))
    if (std::string kind = describeKind(factor); !kind.empty())
      out << ", " << nameFactor(index) << ": " << kind;
  if (!linearSets.empty())
    out << ", linear in";
  for (ArrayRef<unsigned> set : linearSets) {
    out << " {";
    llvm::interleaveComma(set, out);
    out << "}";
  }
  if (opaque)
    out << ", opaque";
  return text;
}

LogicalResult verifyFactorSizes(Operation *op, const Signature &signature) {
  struct Dim {
    StringRef role;
    size_t tensor, dim;
    int64_t size;
  };
  SmallVector<std::optional<Dim>> firstSeen(signature.factors.size());
  auto verifyTensors = [&](StringRef role, ValueRange values, ArrayRef<DimFactors> tensors) {
    for (auto [tensor, dims] : llvm::enumerate(tensors)) {
      for (auto [dim, factor] : llvm::enumerate(dims)) {
        int64_t size = getShape(values[tensor])[dim];
        std::optional<Dim> &first = firstSeen[factor];
        if (!isKnown(size) || signature.factors[factor].sizeWithinDim ||
            signature.factors[factor].variesInSize)
          continue;
        if (!first)
          first = Dim{role, tensor, dim, size};
        if (first->size == size)
          continue;
        op->emitOpError() << "needs equal sizes, but dim " << first->dim << " of " << first->role
                          << " #" << first->tensor << " is " << first->size << " and dim " << dim
                          << " of " << role << " #" << tensor << " is " << size;
        return false;
      }
    }
    return true;
  };
  return success(verifyTensors("operand", op->getOperands(), signature.operands) &&
                 verifyTensors("result", op->getResults(), signature.results));
}

} // namespace vmesh
