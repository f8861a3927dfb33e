//===- AttentionBlocks.cpp - Attention with the scores of a few queries at a time ===//

#include "AttentionBlocks.h"

#include "vmesh/Dialect/VMesh/IR/AttentionOps.h"
#include "vmesh/Dialect/VMesh/IR/ContractionOps.h"
#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"

namespace vmesh {

/// Of operand 0, the queries, and of operand 1, the keys.
static int64_t countTokens(Operation *op, unsigned operand) {
  return getShape(op->getOperand(operand)).end()[-2];
}

/// The queries in a block. Their scores are linear in the keys, or else few.
static int64_t chooseBlock(Operation *op) {
  constexpr int64_t kFewestQueries = 128, kFewScores = 1 << 22;
  int64_t perQuery = countElements(getShape(op->getOperand(1)).drop_back());
  return std::max<int64_t>(kFewScores / perQuery / kFewestQueries, 1) * kFewestQueries;
}

bool needsBlocks(Operation *op) { return countTokens(op, 0) >= 2 * chooseBlock(op); }

bool suitsTensorCores(Operation *op) {
  constexpr int64_t kFewestTokens = 16;
  return isHalfWidthFloat(getElementType(op->getOperand(0))) &&
         std::min(countTokens(op, 0), countTokens(op, 1)) >= kFewestTokens;
}

/// Has a product of f32 and a widened `half` round the first, as every fused attention does.
static void narrow(ContractOp op, Type half) {
  for (OpOperand &side : op->getOpOperands()) {
    auto widened = side.get().getDefiningOp<CastOp>();
    if (!widened || getElementType(widened.getOperand()) != half)
      continue;
    Builder b(op.getLoc(), op);
    OpOperand &other = op->getOpOperand(1 - side.getOperandNumber());
    other.set(Expr(b, other.get()).cast(half));
    return side.set(widened.getOperand());
  }
}

static Exprs attendOnce(Builder &b, Operation *whole, ArrayRef<Value> operands) {
  OpRebuild copy{b, SmallVector<Value>(operands), {}};
  int64_t dim = getNdim(operands[0]) - 2;
  for (OpResult result : whole->getResults()) {
    SmallVector<int64_t> shape(getShape(result));
    if (isa<AttentionOp>(whole) || result.getResultNumber() == 0)
      shape[dim] = getShape(operands[0])[dim];
    copy.resultTypes.push_back(RankedTensorType::get(shape, getElementType(result)));
  }
  Operation *part = copy.clone(whole);
  SmallVector<Value> results = cast<StructuredOpInterface>(part).decompose(b);
  for (Operation &piece : llvm::make_range(part->getIterator(), b.getInsertionPoint()))
    if (auto product = dyn_cast<ContractOp>(piece); product && suitsTensorCores(whole))
      narrow(product, getElementType(operands[0]));
  part->erase();
  return llvm::map_to_vector(results, [&](Value result) { return Expr(b, result); });
}

/// A view that stood outside a loop would be stored whole.
static Value copyViews(Builder &b, Value tensor) {
  auto view = tensor.getDefiningOp<ViewOpInterface>();
  if (!view)
    return tensor;
  IRMapping mapping;
  mapping.map(view->getOperand(0), copyViews(b, view->getOperand(0)));
  return b.clone(*view, mapping)->getResult(0);
}

Exprs attendInBlocks(Builder &b, Operation *op, bool isForced) {
  int64_t queries = countTokens(op, 0), dim = getNdim(op->getOperand(0)) - 2;
  int64_t block = needsBlocks(op) ? chooseBlock(op) : isForced ? queries / 2 : 0;
  if (block == 0)
    return attendOnce(b, op, llvm::to_vector(op->getOperands()));

  // The gradients of the keys and of the values are sums over the blocks, and come first here.
  Exprs sums;
  for (Value result : op->getResults().drop_front(isa<AttentionOp>(op) ? 3 : 1))
    sums.push_back(Expr::full(b, getShape(result), getElementType(result), b.getI64IntegerAttr(0)));
  auto step = [&](Expr start, int64_t size, ArrayRef<Expr> before) {
    SmallVector<Value> operands(op->getOperands());
    for (auto [index, operand] : llvm::enumerate(operands))
      if (index != 1 && index != 2)
        operand = Expr(b, copyViews(b, operand)).sliceFrom(dim, start, size);
    Exprs results = attendOnce(b, op, operands);
    std::rotate(results.begin(), results.end() - std::ssize(before), results.end());
    for (auto [result, sum] : llvm::zip(results, before))
      result = sum + result;
    return results;
  };
  int64_t turns = queries / block, done = turns * block;
  Exprs results = repeat(b, turns, sums, [&](Expr turn, ArrayRef<Expr> before) {
    return step(turn * block, block, before);
  });
  for (Expr &stack : llvm::drop_begin(results, sums.size())) {
    SmallVector<int64_t> shape(stack.shape().drop_front());
    shape[dim] = done;
    stack = stack.moveDim(0, dim).reshape(shape);
  }
  if (done < queries) {
    Exprs rest =
        step(Expr::index(b, done), queries - done, ArrayRef(results).take_front(sums.size()));
    for (auto [index, result, own] : llvm::enumerate(results, rest))
      result = index < sums.size() ? own : Expr::concat({result, own}, dim);
  }
  std::rotate(results.begin(), results.begin() + std::ssize(sums), results.end());
  return results;
}

} // namespace vmesh
