//===- HoistSquares.cpp - A variance across ranks, in one reading ---------===//
//
// A variance reads its input for the mean, and again for the squares around it. If the row is split
// over ranks, a collective stands between the two, so no kernel can do both. But for any m, over
// the n elements that this rank holds,
//
//   sum (x - c)^2 = sum (x - m)^2 + (m - c) (2 sum (x - m) + n (m - c)).
//
// With this rank's own mean as m, nothing cancels, and the sums over x need not wait for c.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/Comm/IR/CommOps.h"
#include "vmesh/Dialect/Kernel/IR/KernelDialect.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/ReductionOps.h"
#include "vmesh/Dialect/VMesh/IR/ShapeOps.h"
#include "vmesh/Dialect/VMesh/IR/Syntax.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"
#include "vmesh/Lowering/Rewrites/RankPrograms.h"
#include "vmesh/Passes.h"

namespace vmesh {

#define GEN_PASS_DEF_HOISTSQUARESPASS
#include "vmesh/Passes.h.inc"

namespace {

/// A sum along whole rows, which leaves out the terms where a mask is false.
struct RowSum {
  Value terms;
  /// May be null.
  Value mask;

  static std::optional<RowSum> match(ReduceOp op) {
    Value input = op.getInput();
    int64_t kept = getNdim(op), length = countElements(getShape(input).drop_front(kept));
    if (op.getCombiner() != Combiner::Sum || !getElementType(op).isFloat() || length == 0 ||
        length > kernel::kLongestRow ||
        llvm::any_of(op.getDims(), [&](int64_t dim) { return dim < kept; }))
      return std::nullopt;
    auto masked = input.getDefiningOp<SelectOp>();
    auto fill = masked ? masked.getOnFalse().getDefiningOp<FullOp>() : nullptr;
    if (fill && toDouble(fill.getValue()) == 0)
      return RowSum{masked.getOnTrue(), masked.getCondition()};
    return RowSum{input, nullptr};
  }
};

} // namespace

/// A mean may be taken in a wider type than its terms have.
static bool isSameOrWider(Value terms, Value wanted) {
  auto widening = terms.getDefiningOp<CastOp>();
  return terms == wanted ||
         (widening && widening.getInput() == wanted && getElementType(terms).isF64());
}

/// The sum of the same terms from which `centre` comes by way of a collective, or null.
static ReduceOp findSumBehind(Value centre, const RowSum &wanted, int64_t ndim) {
  constexpr size_t kMostOps = 64;
  SetVector<std::pair<Operation *, int>> found;
  found.insert({centre.getDefiningOp(), 0});
  for (size_t next = 0; next < std::min(found.size(), kMostOps); ++next) {
    auto [op, collectives] = found[next];
    if (!op || op->getBlock() != centre.getParentBlock())
      continue;
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      std::optional<RowSum> sum = RowSum::match(reduce);
      if (collectives > 0 && sum && isSameOrWider(sum->terms, wanted.terms) &&
          sum->mask == wanted.mask && getNdim(reduce) == ndim)
        return reduce;
      continue;
    }
    for (Value operand : op->getOperands())
      found.insert({operand.getDefiningOp(), collectives + isa<comm::CollectiveOpInterface>(op)});
  }
  return nullptr;
}

static void moveAhead(ReduceOp op) {
  std::optional<RowSum> squares = RowSum::match(op);
  auto square = squares ? squares->terms.getDefiningOp<MulOp>() : nullptr;
  auto distance = square && square.getLhs() == square.getRhs()
                      ? square.getLhs().getDefiningOp<SubOp>()
                      : nullptr;
  auto centre = distance ? distance.getRhs().getDefiningOp<BroadcastOp>() : nullptr;
  if (!centre || getShape(centre.getInput()) != getShape(op) ||
      !llvm::equal(centre.getDims(), llvm::seq(getNdim(op))))
    return;
  ReduceOp total = findSumBehind(centre, {distance.getLhs(), squares->mask}, getNdim(op));
  if (!total)
    return;

  Builder b(op.getLoc(), total);
  Expr x(b, distance.getLhs());
  ArrayRef<int64_t> dims = op.getDims();
  auto sum = [&](Expr terms) {
    return (squares->mask ? select(Expr(b, squares->mask), terms, 0) : terms)
        .reduce(Combiner::Sum, dims);
  };
  Expr count = squares->mask ? sum(x.scalar(1).broadcastTo(x.shape()))
                             : x.scalar(countElements(x.shape().drop_front(getNdim(op))));
  b.setInsertionPointAfter(total);
  Expr wide(b, total);
  Expr mean = (wide / max(count, count.scalar(1)).cast(wide.element())).cast(x.element());
  // Each sum has its own, since one that both read would be stored.
  auto getOffsets = [&] { return x - mean.broadcastAlong(x.shape(), dims); };
  // A wider total still has what rounding the mean has lost.
  Expr first =
      wide.element() == x.element()
          ? sum(getOffsets())
          : (wide - mean.cast(wide.element()) * count.cast(wide.element())).cast(x.element());
  Expr offsets = getOffsets(), second = sum(offsets * offsets);

  b.setInsertionPoint(op);
  Expr shift = mean - Expr(b, centre.getInput());
  Expr result = second + shift * (first * 2 + shift * count);
  op.replaceAllUsesWith(Value(max(result, result.scalar(0))));
  op.erase();
}

namespace {

struct HoistSquaresPass : impl::HoistSquaresPassBase<HoistSquaresPass> {
  void runOnOperation() override {
    FailureOr<SmallVector<func::FuncOp>> functions = getRankPrograms(getOperation());
    if (failed(functions))
      return signalPassFailure();
    for (func::FuncOp function : *functions)
      function.walk(moveAhead);
  }
};

} // namespace
} // namespace vmesh
