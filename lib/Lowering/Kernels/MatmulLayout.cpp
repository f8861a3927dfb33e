//===- MatmulLayout.cpp - A contraction as a batch of matrix products -----===//

#include "MatmulLayout.h"

namespace vmesh {

static SmallVector<int64_t> getSizes(ContractOp op, const std::string &letters) {
  Einsum einsum = op.getEinsum();
  einsum.result = letters;
  return einsum.getResultShape(getShape(op.getLhs()), getShape(op.getRhs()));
}

static MatmulLayout layOut(ContractOp op, StringRef resultOrder) {
  constexpr int64_t kMinSide = 4, kMinSteps = 4096;
  Einsum einsum = op.getEinsum();
  auto isLong = [&](char letter) { return getSizes(op, {letter})[0] != 1; };
  std::string result = filterLetters(resultOrder, isLong);
  MatmulLayout layout{.operands = {op.getLhs(), op.getRhs()}, .letters = {einsum.lhs, einsum.rhs}};
  if (!result.empty() && !StringRef(einsum.rhs).contains(result.back())) {
    std::swap(layout.operands[0], layout.operands[1]);
    std::swap(layout.letters[0], layout.letters[1]);
  }
  auto takeThoseNotIn = [&](StringRef letters) {
    std::string run;
    for (; !result.empty() && !letters.contains(result.back()); result.pop_back())
      run.insert(0, 1, result.back());
    return run;
  };
  layout.columns = takeThoseNotIn(layout.letters[0]);
  layout.rows = takeThoseNotIn(layout.letters[1]);
  layout.batch = result;
  layout.depth = filterLetters(einsum.getSummed(), isLong);
  layout.sizes = getSizes(op, layout.getLoops());

  double steps = 1;
  for (const std::string &side : {layout.rows, layout.columns, layout.depth}) {
    int64_t size = countElements(getSizes(op, side));
    steps *= size >= kMinSide ? static_cast<double>(size) : 0;
  }
  layout.repaysPacking = steps >= kMinSteps;
  return layout;
}

/// The letters of both operands, then those of the first, and then those of the second.
static std::string getBestOrder(const Einsum &einsum) {
  std::string order = einsum.result;
  auto getKind = [&](char letter) {
    return std::tuple(!StringRef(einsum.lhs).contains(letter),
                      !StringRef(einsum.rhs).contains(letter), einsum.result.find(letter));
  };
  llvm::sort(order, [&](char a, char b) { return getKind(a) < getKind(b); });
  return order;
}

Fit MatmulLayout::fit(Operation *any) {
  auto op = cast<ContractOp>(any);
  if (!getElementType(op).isFloat())
    return Fit::Impossible;
  Einsum einsum = op.getEinsum();
  return layOut(op, einsum.result).repaysPacking || layOut(op, getBestOrder(einsum)).repaysPacking
             ? Fit::Better
             : Fit::Possible;
}

MatmulLayout MatmulLayout::arrange(ContractOp &op) {
  Einsum einsum = op.getEinsum(), better = {einsum.lhs, einsum.rhs, getBestOrder(einsum)};
  if (!layOut(op, einsum.result).repaysPacking && layOut(op, better.result).repaysPacking) {
    Builder b(op.getLoc(), op);
    Expr product = contract(better, Expr(b, op.getLhs()), Expr(b, op.getRhs()));
    op.replaceAllUsesWith(
        Value(product.broadcast(getShape(op), locateLetters(better.result, einsum.result))));
    op.erase();
    op = Value(product).getDefiningOp<ContractOp>();
  }
  return layOut(op, op.getEinsum().result);
}

} // namespace vmesh
