//===- GpuMatrices.cpp - Factorisations and solves as calls of cuSOLVER and cuBLAS ===//

#include "Routine.h"
#include "Targets.h"
#include "vmesh/Dialect/VMesh/IR/MatrixOps.h"

namespace vmesh {

static int64_t countMatrices(Value matrices) {
  return countElements(getShape(matrices).drop_back(2));
}

static Fit fitFactoring(Operation *op) {
  constexpr int64_t kFewestRows = 4;
  ArrayRef<int64_t> shape = getShape(op->getOperand(0)).take_back(2);
  int64_t turns = std::min(shape[0], shape[1]);
  // Generated code takes a turn for each row, where these would take a call for each matrix.
  bool isOneByOne = isa<QrOp>(op) || shape[0] != shape[1];
  return turns < kFewestRows || (isOneByOne && countMatrices(op->getOperand(0)) > turns)
             ? Fit::Possible
             : Fit::Better;
}

static Expr flip(Expr matrices) { return matrices.moveDim(1, 2); }

/// Of a batch of matrices.
static Expr isBelowDiagonal(Expr x) {
  return Expr::iota(x.getBuilder(), x.shape(), 2) < Expr::iota(x.getBuilder(), x.shape(), 1);
}

static Expr zeroWhere(Expr condition, Expr x) { return condition.choose(x.scalar(0), x); }

static void buildFactoring(Operation *op, function_ref<bool(Value)>) {
  Builder b(op->getLoc(), op);
  int64_t batch = countMatrices(op->getOperand(0)), leading = getNdim(op->getOperand(0)) - 2;
  auto merge = [&](Value tensor) {
    SmallVector<int64_t> shape = {batch};
    llvm::append_range(shape, getShape(tensor).drop_front(leading));
    return shape;
  };
  // The op itself, on one dim of matrices.
  auto again = [&](ArrayRef<Expr> operands) {
    OpRebuild copy{b, SmallVector<Value>(operands), {}};
    for (Value result : op->getResults())
      copy.resultTypes.push_back(RankedTensorType::get(merge(result), getElementType(result)));
    return llvm::map_to_vector(copy.clone(op)->getResults(), [&](Value x) { return Expr(b, x); });
  };
  Exprs operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return Expr(b, operand).reshape(merge(operand)); });
  int64_t rows = operands[0].shape()[1], columns = operands.back().shape()[2];
  StringRef name = op->getName().stripDialect();
  double flops = countFlops({batch, rows, rows, columns});
  auto onTranspose = [&](function_ref<Exprs(const Exprs &)> asLibrary) {
    return callRoutine(name, {}, flops, flip(operands[0]),
                       [&](ArrayRef<Expr> own) { return asLibrary(again(flip(own[0]))); });
  };

  Exprs results;
  if (auto solve = dyn_cast<TriangularSolveOp>(op)) {
    results = callRoutine(name, {solve.getUpper() ? 1.0 : 0.0, solve.getUnit() ? 1.0 : 0.0}, flops,
                          operands, again);
  } else if (isa<CholeskyOp>(op)) {
    Exprs raw = onTranspose([&](const Exprs &own) -> Exprs {
      return {flip(own[0]), Expr::full(b, batch, b.getI32Type(), b.getI64IntegerAttr(0))};
    });
    Expr minor = raw[1].cast(b.getI64Type()).reshape({batch, 1, 1});
    Expr isSpoilt = (minor >= 1) & (Expr::arange(b, rows).unsqueeze(1) + 1 >= minor);
    results = {
        flip(zeroWhere(isBelowDiagonal(raw[0]), isSpoilt.choose(raw[0].scalar(NAN), raw[0])))};
  } else if (isa<LuOp>(op)) {
    Exprs raw = onTranspose([&](const Exprs &own) -> Exprs {
      return {flip(own[0]), (own[1] + 1).cast(b.getI32Type())};
    });
    results = {flip(raw[0]), raw[1].cast(b.getI64Type()) - 1};
  } else {
    int64_t lesser = std::min(rows, columns);
    Exprs raw = onTranspose([&](const Exprs &own) -> Exprs {
      return {flip(own[1].pad(1, 0, rows - lesser)), flip(own[0])};
    });
    Expr r = flip(raw[0]).slice(1, 0, lesser);
    results = {flip(raw[1]), zeroWhere(isBelowDiagonal(r), r)};
  }
  for (auto [old, result] : llvm::zip_equal(op->getResults(), results))
    old.replaceAllUsesWith(result.reshape(getShape(old)));
}

const TargetKernel kGpuMatrices = {fitFactoring, buildFactoring};

} // namespace vmesh
