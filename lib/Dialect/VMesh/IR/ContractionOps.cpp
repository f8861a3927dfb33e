//===- ContractionOps.cpp - Sums of products ------------------------------===//

#include "OpSupport.h"

#include "llvm/ADT/StringExtras.h"

namespace vmesh {

constexpr size_t kAbsent = std::string::npos;

static Signature describeEinsum(Operation *op, const Einsum &einsum) {
  SignatureBuilder sig(op);
  for (char letter : einsum.result + einsum.getSummed()) {
    if (size_t dim = einsum.result.find(letter); dim != kAbsent)
      sig.parallel().result(0, dim);
    else
      sig.reduced(Combiner::Sum);
    for (auto [operand, letters] : llvm::enumerate(std::array{einsum.lhs, einsum.rhs}))
      if (size_t dim = letters.find(letter); dim != kAbsent)
        sig.operand(operand, dim);
  }
  return sig.linearIn(0).linearIn(1).mayLackFactors(0).mayLackFactors(1).build();
}

static Expr contract(const Einsum &einsum, Expr lhs, Expr rhs, ArrayRef<int64_t> shape) {
  Builder &b = lhs.getBuilder();
  return {b, ContractOp::create(b, RankedTensorType::get(shape, lhs.element()), einsum.str(), lhs,
                                rhs)};
}

//===----------------------------------------------------------------------===//
// contract
//===----------------------------------------------------------------------===//

LogicalResult ContractOp::verify() {
  Einsum einsum = getEinsum();
  if (einsum.str() != getEquation() ||
      !llvm::all_of(einsum.lhs + einsum.rhs + einsum.result, llvm::isAlpha))
    return emitOpError() << "needs an equation such as \"ik,kj->ij\"";
  for (auto [what, letters, tensor] :
       {std::tuple<StringRef, StringRef, Value>{"a first operand", einsum.lhs, getLhs()},
        {"a second operand", einsum.rhs, getRhs()},
        {"a result", einsum.result, getResult()}}) {
    if (failed(verifyNdim(*this, what, tensor, std::ssize(letters))))
      return failure();
    for (char letter : letters)
      if (letters.count(letter) > 1 || getEquation().count(letter) < 2)
        return emitOpError() << "needs '" << StringRef(&letter, 1)
                             << "' in at least two tensors, and once in each";
  }
  return verifySignature(*this);
}

Signature ContractOp::getSignature() { return describeEinsum(*this, getEinsum()); }

bool ContractOp::needsDecomposition() {
  return isHalfWidthFloat(getElementType(*this)) || isComplex(*this);
}

SmallVector<Value> ContractOp::decompose(Builder &b) {
  auto product = [&](Expr lhs, Expr rhs) {
    return contract(getEinsum(), lhs, rhs, getShape(*this));
  };
  if (!isComplex(*this))
    return {
        product(Expr(b, getLhs()).widen(), Expr(b, getRhs()).widen()).cast(getElementType(*this))};
  ComplexExpr x = ComplexExpr::split(b, getLhs()), y = ComplexExpr::split(b, getRhs());
  return {ComplexExpr{product(x.re, y.re) - product(x.im, y.im),
                      product(x.re, y.im) + product(x.im, y.re)}
              .join()};
}

SmallVector<Value> ContractOp::rebuild(const Batch &batch) {
  Einsum einsum = getEinsum();
  char letter = einsum.getUnusedLetter();
  einsum.lhs.insert(0, batch.isBatched[0], letter);
  einsum.rhs.insert(0, batch.isBatched[1], letter);
  einsum.result.insert(0, 1, letter);
  auto rebuilt = cast<ContractOp>(batch.clone(*this));
  rebuilt.setEquation(einsum.str());
  return {rebuilt};
}

ElementCost ContractOp::getElementCost() { return ElementCost::Expensive; }

Value ContractOp::emitElement(ElementEmitter &emitter, ValueRange index) {
  Einsum einsum = getEinsum();
  std::string summed = einsum.getSummed();
  auto sizes = llvm::map_to_vector(
      summed, [&](char letter) { return getShape(getLhs())[einsum.lhs.find(letter)]; });
  return emitter.reduce(Combiner::Sum, getElementType(*this), sizes, [&](ValueRange reduced) {
    auto read = [&](Value operand, StringRef letters) {
      return emitter.read(operand, llvm::map_to_vector(letters, [&](char letter) {
                            size_t dim = einsum.result.find(letter);
                            return dim != kAbsent ? index[dim] : reduced[summed.find(letter)];
                          }));
    };
    Value lhs = read(getLhs(), einsum.lhs), rhs = read(getRhs(), einsum.rhs);
    return scalar::combine(emitter.getBuilder(), Combiner::Prod, /*isUnsigned=*/false, lhs, rhs);
  });
}

/// Takes a transposed operand into the equation.
LogicalResult ContractOp::canonicalize(ContractOp op, PatternRewriter &rewriter) {
  Einsum einsum = op.getEinsum();
  for (auto [operand, letters] :
       {std::pair{&op.getLhsMutable(), &einsum.lhs}, std::pair{&op.getRhsMutable(), &einsum.rhs}}) {
    auto broadcast = operand->get().getDefiningOp<BroadcastOp>();
    if (!broadcast || !isTransparent(broadcast) ||
        getNdim(broadcast) != getNdim(broadcast.getInput()))
      continue;
    std::string permuted;
    for (auto [dim, size] : llvm::zip_equal(broadcast.getDims(), getShape(broadcast.getInput())))
      if (getShape(broadcast)[dim] == size)
        permuted += (*letters)[dim];
    if (permuted.size() != letters->size())
      continue;
    *letters = permuted;
    rewriter.startOpModification(op);
    operand->set(broadcast.getInput());
    op.setEquation(einsum.str());
    rewriter.finalizeOpModification(op);
    return success();
  }
  return failure();
}

//===----------------------------------------------------------------------===//
// matmul
//===----------------------------------------------------------------------===//

/// Stands for a batch dim of size one that is stretched to meet the other operand's.
constexpr char kStretched = '1';

static Einsum describeMatmul(ArrayRef<int64_t> lhs, ArrayRef<int64_t> rhs) {
  std::string rows = lhs.size() > 1 ? "i" : "", columns = rhs.size() > 1 ? "j" : "";
  Einsum einsum{rows + "k", "k" + columns, rows + columns};
  lhs = lhs.drop_back(einsum.lhs.size());
  rhs = rhs.drop_back(einsum.rhs.size());
  while (!lhs.empty() || !rhs.empty()) {
    char letter = einsum.getUnusedLetter();
    auto choose = [&](ArrayRef<int64_t> mine, ArrayRef<int64_t> theirs) {
      return mine.back() == 1 && !theirs.empty() && theirs.back() != 1 ? kStretched : letter;
    };
    if (!lhs.empty())
      einsum.lhs.insert(0, 1, choose(lhs, rhs));
    if (!rhs.empty())
      einsum.rhs.insert(0, 1, choose(rhs, lhs));
    einsum.result.insert(0, 1, letter);
    lhs = lhs.drop_back(!lhs.empty());
    rhs = rhs.drop_back(!rhs.empty());
  }
  return einsum;
}

LogicalResult MatmulOp::verify() {
  if (getNdim(getLhs()) == 0 || getNdim(getRhs()) == 0)
    return emitOpError() << "needs operands with at least one dim; scale with vmesh.mul";
  Einsum einsum = describeMatmul(getShape(getLhs()), getShape(getRhs()));
  return failure(failed(verifyNdim(*this, "a result", *this, std::ssize(einsum.result))) ||
                 failed(verifySignature(*this)));
}

Signature MatmulOp::getSignature() {
  Einsum einsum = describeMatmul(getShape(getLhs()), getShape(getRhs()));
  // Stretched dims are related to nothing, so the two operands must not share their mark.
  std::ranges::replace(einsum.rhs, kStretched, '2');
  return describeEinsum(*this, einsum);
}

SmallVector<Value> MatmulOp::decompose(Builder &b) {
  Einsum einsum = describeMatmul(getShape(getLhs()), getShape(getRhs()));
  auto dropStretched = [&](Value operand, std::string &letters) {
    SmallVector<int64_t> shape;
    for (auto [letter, size] : llvm::zip_equal(letters, getShape(operand)))
      if (letter != kStretched)
        shape.push_back(size);
    std::erase(letters, kStretched);
    return Expr(b, operand).reshape(shape);
  };
  Expr lhs = dropStretched(getLhs(), einsum.lhs), rhs = dropStretched(getRhs(), einsum.rhs);
  return {contract(einsum, lhs, rhs, getShape(*this))};
}

} // namespace vmesh
