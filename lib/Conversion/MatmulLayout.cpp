//===- MatmulLayout.cpp - A contraction as a batch of matrix products -----===//

#include "MatmulLayout.h"

#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

namespace vmesh {
namespace {

class Letters {
public:
  explicit Letters(ContractOp op) : op(op), einsum(op.getEinsum()) {}

  int64_t getSize(char letter) {
    size_t dim = einsum.lhs.find(letter);
    return dim != std::string::npos ? getShape(op.getLhs())[dim]
                                    : getShape(op.getRhs())[einsum.rhs.find(letter)];
  }
  SmallVector<int64_t> getSizes(StringRef letters) {
    return llvm::map_to_vector(letters, [&](char letter) { return getSize(letter); });
  }
  std::string dropUnit(std::string letters) {
    std::erase_if(letters, [&](char letter) { return getSize(letter) == 1; });
    return letters;
  }
  bool isIn(unsigned operand, char letter) const {
    return StringRef(operand ? einsum.rhs : einsum.lhs).contains(letter);
  }

  std::optional<MatmulLayout> layOut(const std::string &resultOrder) {
    constexpr int64_t kMinSide = 4, kMinSteps = 4096;
    std::string result = dropUnit(resultOrder);
    if (result.empty() || !getElementType(op).isFloat())
      return std::nullopt;
    MatmulLayout layout;
    layout.isSwapped = !isIn(1, result.back());
    auto takeThoseNotIn = [&](unsigned operand) {
      std::string run;
      for (; !result.empty() && !isIn(operand, result.back()); result.pop_back())
        run.insert(0, 1, result.back());
      return run;
    };
    layout.columns = takeThoseNotIn(layout.isSwapped);
    layout.rows = takeThoseNotIn(!layout.isSwapped);
    layout.batch = result;
    layout.depth = dropUnit(einsum.getSummed());

    double steps = countElements(getSizes(layout.batch)) > 0;
    for (StringRef side : {layout.rows, layout.columns, layout.depth}) {
      int64_t size = countElements(getSizes(side));
      steps *= size >= kMinSide ? static_cast<double>(size) : 0;
    }
    return steps >= kMinSteps ? std::optional(layout) : std::nullopt;
  }

  ContractOp op;
  Einsum einsum;
};

} // namespace

std::optional<MatmulLayout> MatmulLayout::match(Operation *op) {
  auto contraction = dyn_cast<ContractOp>(op);
  if (!contraction)
    return std::nullopt;
  Letters letters(contraction);
  return letters.layOut(letters.einsum.result);
}

void MatmulLayout::reorderResult(ContractOp op) {
  Letters letters(op);
  Einsum einsum = letters.einsum;
  std::ranges::sort(einsum.result, {}, [&](char letter) {
    return std::tuple(!letters.isIn(0, letter), !letters.isIn(1, letter),
                      letters.einsum.result.find(letter));
  });
  if (match(op) || !letters.layOut(einsum.result))
    return;
  Builder b(op.getLoc(), op);
  auto type = RankedTensorType::get(letters.getSizes(einsum.result), getElementType(op));
  Expr product(b, ContractOp::create(b, type, einsum.str(), op.getLhs(), op.getRhs()));
  auto dims = llvm::map_to_vector(einsum.result, [&](char letter) -> int64_t {
    return static_cast<int64_t>(letters.einsum.result.find(letter));
  });
  op.replaceAllUsesWith(Value(product.broadcast(getShape(op), dims)));
  op.erase();
}

std::array<Value, 2> MatmulLayout::getOperands(ContractOp op, bool isForGpu) {
  auto lhs = op.getLhs().getDefiningOp<CastOp>(), rhs = op.getRhs().getDefiningOp<CastOp>();
  if (isForGpu && lhs && rhs && getElementType(op).isF32() &&
      isHalfWidthFloat(getElementType(lhs.getInput())) &&
      getElementType(lhs.getInput()) == getElementType(rhs.getInput()))
    return {lhs.getInput(), rhs.getInput()};
  return {op.getLhs(), op.getRhs()};
}

Value MatmulLayout::getResult(ContractOp op, bool isForGpu) {
  auto rounding = op->hasOneUse() ? dyn_cast<CastOp>(*op->user_begin()) : nullptr;
  if (isForGpu && rounding && rounding->getBlock() == op->getBlock() &&
      getElementType(rounding) == getElementType(getOperands(op, isForGpu)[0]))
    return rounding;
  return op;
}

bool MatmulLayout::isDoneByProduct(Operation *op, bool isForGpu) {
  auto product = isa<CastOp>(op) ? op->getOperand(0).getDefiningOp<ContractOp>() : nullptr;
  return product && getResult(product, isForGpu) == op->getResult(0) && match(product);
}

void MatmulLayout::emit(Builder &b, ContractOp op, Value lhs, Value rhs, Value out) const {
  Letters letters(op);
  std::string loops = batch + rows + columns + depth;
  auto getStrides = [&](Value operand, StringRef names) {
    Shape strides = computeStrides(getShape(operand));
    return llvm::map_to_vector(loops, [&](char letter) -> int64_t {
      return names.contains(letter) ? strides[names.find(letter)] : 0;
    });
  };
  auto lhsStrides = getStrides(op.getLhs(), letters.einsum.lhs);
  auto rhsStrides = getStrides(op.getRhs(), letters.einsum.rhs);
  if (isSwapped) {
    std::swap(lhs, rhs);
    std::swap(lhsStrides, rhsStrides);
  }
  kernel::MatmulOp::create(b, lhs, rhs, out, letters.getSizes(loops),
                           ArrayRef<int64_t>{std::ssize(batch), std::ssize(rows),
                                             std::ssize(columns), std::ssize(depth)},
                           lhsStrides, rhsStrides);
}

} // namespace vmesh
