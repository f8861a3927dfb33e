//===- ContractionOps.cpp - Sums of products ------------------------------===//

#include "vmesh/Dialect/VMesh/IR/ContractionOps.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/ShapeOps.h"

namespace vmesh {

constexpr size_t kAbsent = std::string::npos;

Expr contract(const Einsum &einsum, Expr lhs, Expr rhs) {
  auto type = RankedTensorType::get(einsum.getResultShape(lhs.shape(), rhs.shape()),
                                    getAccumulatorType(lhs.element()));
  return {lhs.getBuilder(), ContractOp::create(lhs.getBuilder(), type, einsum.str(), lhs, rhs)};
}

SmallVector<Value> accumulateAndRound(Builder &b, Operation *op) {
  OpRebuild wide{b, op->getOperands(), {}};
  for (Value result : op->getResults())
    wide.resultTypes.push_back(
        RankedTensorType::get(getShape(result), getAccumulatorType(getElementType(result))));
  SmallVector<Value> rounded;
  for (auto [sum, result] : llvm::zip_equal(wide.clone(op)->getResults(), op->getResults()))
    rounded.push_back(Expr(b, sum).cast(getElementType(result)));
  return rounded;
}

static Signature describeEinsum(Operation *op, const Einsum &einsum) {
  SignatureBuilder sig(op);
  einsum.describe(sig);
  return sig.build();
}

//===----------------------------------------------------------------------===//
// contract
//===----------------------------------------------------------------------===//

LogicalResult ContractOp::verify() {
  return failure(failed(Einsum::verify(*this, getEquation())) || // contract_c1, contract_c2
                 failed(verifySignature(*this)) ||               // contract_c3
                 failed(verifyAccumulator(*this, getElementType(getLhs())))); // contract_c4
}

Signature ContractOp::getSignature() { return describeEinsum(*this, getEinsum()); }

bool ContractOp::lacksCoreForm() {
  return isHalfWidthFloat(getElementType(*this)) || isComplex(*this);
}

SmallVector<Value> ContractOp::toCoreForm(Builder &b) {
  auto product = [&](Expr lhs, Expr rhs) { return contract(getEinsum(), lhs, rhs); };
  if (!isComplex(*this))
    return accumulateAndRound(b, *this);
  ComplexExpr x = ComplexExpr::split(b, getLhs()), y = ComplexExpr::split(b, getRhs());
  return {ComplexExpr{product(x.re, y.re) - product(x.im, y.im),
                      product(x.re, y.im) + product(x.im, y.re)}
              .join()};
}

SmallVector<Value> ContractOp::rebuild(const Batch &batch) {
  auto rebuilt = cast<ContractOp>(batch.clone(*this));
  rebuilt.setEquation(getEinsum().withBatch(batch).str());
  return {rebuilt};
}

SmallVector<Value> ContractOp::unmerge(const Unmerged &fine) {
  Einsum old = getEinsum(), einsum = old;
  for (auto [letters, runs] : llvm::zip(std::array{old.lhs, old.rhs}, fine.runs))
    for (auto [letter, run] : llvm::zip_equal(letters, runs))
      if (&runs == fine.runs.begin() || old.lhs.find(letter) == kAbsent)
        for (int64_t part = 1; part < run; ++part)
          einsum.insertAfter(letter, einsum.getUnusedLetter());
  auto copy = cast<ContractOp>(fine.clone(*this));
  copy.setEquation(einsum.str());
  return {copy};
}

Role ContractOp::getRole() { return Role::Product; }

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

static LogicalResult takeInCasts(ContractOp op, PatternRewriter &rewriter) {
  auto lhs = op.getLhs().getDefiningOp<CastOp>(), rhs = op.getRhs().getDefiningOp<CastOp>();
  if (!lhs || !rhs || !isTransparent(lhs) || !isTransparent(rhs) || !getElementType(lhs).isF32() ||
      !isHalfWidthFloat(getElementType(lhs.getInput())) ||
      getElementType(lhs.getInput()) != getElementType(rhs.getInput()))
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op->setOperands({lhs.getInput(), rhs.getInput()}); });
  return success();
}

void addWideningPattern(RewritePatternSet &patterns) { patterns.add(takeInCasts); }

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

SmallVector<Value> MatmulOp::toCoreForm(Builder &b) {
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
  return {contract(einsum, lhs, rhs).cast(getElementType(*this))};
}

} // namespace vmesh
