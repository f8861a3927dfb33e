//===- NarrowUpdates.cpp - A write to a few slices touches only those -----===//
//
// Before: a write to a slice is a select by index, which a mesh can split along any dim.
// After:  one that leaves most of its tensor as it was is a scatter, which can run in place.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/ShapeOps.h"
#include "vmesh/Dialect/VMesh/IR/WindowOps.h"
#include "vmesh/Lowering/Rewrites/RankPrograms.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Normalize/Simplify.h"

namespace vmesh {

#define GEN_PASS_DEF_NARROWUPDATESPASS
#include "vmesh/Passes.h.inc"

namespace {

/// The indices along one dim at which a tensor is true, or at which it is its own index.
struct Band {
  int64_t dim, begin, end;
};

} // namespace

/// The dim of `op` that is `dim` of its operand, if it is a view that keeps that whole.
static std::optional<int64_t> followDim(Operation *op, int64_t dim) {
  ArrayRef<int64_t> from = getShape(op->getOperand(0)), to = getShape(op->getResult(0));
  if (auto broadcast = dyn_cast<BroadcastOp>(op))
    return to[broadcast.getDims()[dim]] == from[dim] ? std::optional(broadcast.getDims()[dim])
                                                     : std::nullopt;
  for (auto [own, size] : llvm::enumerate(to))
    if (size == from[dim] &&
        countElements(to.take_front(own)) == countElements(from.take_front(dim)))
      return own;
  return std::nullopt;
}

static std::optional<Band> findBand(Value value, int depth = 0) {
  constexpr int kDeepest = 8;
  Operation *op = value.getDefiningOp();
  if (isa_and_present<ArangeOp>(op) && isInCoreForm(op) && getElementType(value).isInteger(64))
    return Band{0, 0, getShape(value)[0]};
  if (!isa_and_present<BroadcastOp, ReshapeOp, CompareOp, AndOp>(op) || depth == kDeepest)
    return std::nullopt;
  std::optional<Band> band = findBand(op->getOperand(0), depth + 1);
  if (!band)
    return std::nullopt;
  if (isa<BroadcastOp, ReshapeOp>(op)) {
    std::optional<int64_t> dim = followDim(op, band->dim);
    return dim ? std::optional(Band{*dim, band->begin, band->end}) : std::nullopt;
  }
  bool isOfConditions = getElementType(op->getOperand(0)).isInteger(1);
  if (isa<AndOp>(op)) {
    std::optional<Band> other = findBand(op->getOperand(1), depth + 1);
    if (!isOfConditions || !other || other->dim != band->dim)
      return std::nullopt;
    return Band{band->dim, std::max(band->begin, other->begin), std::min(band->end, other->end)};
  }
  auto limit = dyn_cast_if_present<IntegerAttr>(getSplat(op->getOperand(1)));
  if (isOfConditions || !limit || limit.getValue().uge(band->end))
    return std::nullopt;
  auto at = static_cast<int64_t>(limit.getValue().getZExtValue());
  switch (cast<CompareOp>(op).getPredicate()) {
  case Predicate::Eq:
    return Band{band->dim, at, at + 1};
  case Predicate::Lt:
    return Band{band->dim, 0, at};
  case Predicate::Ge:
    return Band{band->dim, at, band->end};
  default:
    return std::nullopt;
  }
}

static SmallVector<int64_t> listLongDims(ArrayRef<int64_t> shape) {
  return llvm::filter_to_vector(llvm::to_vector(llvm::seq(std::ssize(shape))),
                                [&](int64_t dim) { return shape[dim] != 1; });
}

/// Looks through the views that only add or drop dims of size one.
static Value skipUnitDims(Value value) {
  auto getLongSizes = [](Value x) {
    return llvm::filter_to_vector(getShape(x), [](int64_t size) { return size != 1; });
  };
  auto view = value.getDefiningOp<ViewOpInterface>();
  return view && view.keepsOrder() && getLongSizes(view->getOperand(0)) == getLongSizes(value)
             ? skipUnitDims(view->getOperand(0))
             : value;
}

/// With no buffer for the padding that it is cut out of.
static Value takeBand(Builder &b, Value value, Band band) {
  int64_t count = band.end - band.begin;
  if (auto pad = value.getDefiningOp<PadOp>(); pad && pad.getDim() == band.dim &&
                                               pad.getLow() == band.begin &&
                                               getShape(pad.getInput())[band.dim] == count)
    return pad.getInput();
  SmallVector<int64_t> shape(getShape(value));
  shape[band.dim] = count;
  if (auto spread = value.getDefiningOp<BroadcastOp>()) {
    const int64_t *own = llvm::find(spread.getDims(), band.dim);
    if (own == spread.getDims().end() ||
        getShape(spread.getInput())[own - spread.getDims().begin()] == 1)
      return Expr(b, spread.getInput()).broadcast(shape, spread.getDims());
  }
  return Expr(b, value).slice(band.dim, band.begin, count);
}

/// Whether `part` is that band of `whole`, but for dims of size one.
static bool isBandOf(Value part, Value whole, Band band) {
  auto slice = skipUnitDims(part).getDefiningOp<SliceOp>();
  if (!slice || skipUnitDims(slice.getInput()) != skipUnitDims(whole))
    return false;
  return slice.getStart() == band.begin && slice.getStep() == 1 &&
         getShape(slice)[slice.getDim()] == band.end - band.begin &&
         getShape(slice.getInput())[slice.getDim()] == getShape(whole)[band.dim] &&
         countElements(getShape(slice).take_front(slice.getDim())) ==
             countElements(getShape(whole).take_front(band.dim));
}

/// `inner` writes into one index of some dims of `table`: those that have a `corner`, and of which
/// `box` has one element. Null unless its own table has just the other dims.
static Value scatterIntoWhole(Builder &b, ScatterOp inner, Value table, ArrayRef<int64_t> box,
                              ArrayRef<int64_t> corner) {
  SmallVector<int64_t> tableDims, kept;
  SmallVector<Value> coordinates;
  ValueRange own = inner.getCoordinates();
  for (auto [size, whole, start] : llvm::zip_equal(box, getShape(table), corner)) {
    bool isPicked = size != whole;
    if ((isPicked && size != 1) || (!isPicked && std::ssize(kept) == getNdim(inner)))
      return nullptr;
    tableDims.push_back(isPicked ? kNoDim : inner.getTableDims()[kept.size()]);
    if (isPicked) {
      coordinates.push_back(Expr::index(b, start).broadcastTo(getShape(inner.getCoordinates()[0])));
      continue;
    }
    kept.push_back(size);
    if (tableDims.back() == kNoDim) {
      coordinates.push_back(own.front());
      own = own.drop_front();
    }
  }
  if (kept != getShape(inner))
    return nullptr;
  return ScatterOp::create(b, table.getType(), inner.getCombinerAttr(), inner.getUpdates(), table,
                           coordinates, tableDims, inner.getIndexDims(), /*unchecked=*/true);
}

/// Returns whether it has built anything.
static bool narrow(SelectOp op) {
  // Below this a select costs little, and it fuses.
  constexpr int64_t kFewestElements = 1 << 14;
  // A scatter moves one element at a time, unless whole runs follow each other.
  constexpr int64_t kShortRun = 8, kShare = 2, kShareOfShortRuns = 16;
  Value table = op->getOperand(2);
  if (getNumElements(op) < kFewestElements || getSplat(table))
    return false;

  // A write through several views is a select in the band of another. `box` follows them inwards.
  Builder b(op.getLoc(), op);
  SmallVector<int64_t> box(getShape(op)), corner(box.size()), bestBox, bestCorner;
  Value updates;
  for (SelectOp level = op; level;) {
    std::optional<Band> band = findBand(level->getOperand(0));
    if (!band || band->end <= band->begin || getShape(level)[band->dim] == 1)
      break;
    SmallVector<int64_t> own = listLongDims(getShape(level));
    int64_t dim = listLongDims(box)[llvm::find(own, band->dim) - own.begin()];
    box[dim] = band->end - band->begin;
    corner[dim] += band->begin;
    Value inner = takeBand(b, level->getOperand(1), *band);
    auto scatter = skipUnitDims(inner).getDefiningOp<ScatterOp>();
    if (scatter && isBandOf(scatter.getTable(), level->getOperand(2), *band)) {
      if (Value whole = scatterIntoWhole(b, scatter, table, box, corner)) {
        op.replaceAllUsesWith(whole);
        return true;
      }
    }
    int64_t run = 1;
    for (size_t last = box.size() - 1; box[last] == getShape(op)[last] && last > 0; --last)
      run *= box[last];
    if (countElements(box) * (run < kShortRun ? kShareOfShortRuns : kShare) <= getNumElements(op))
      std::tie(updates, bestBox, bestCorner) = std::tuple(inner, box, corner);
    auto next = skipUnitDims(inner).getDefiningOp<SelectOp>();
    level = next && isBandOf(next->getOperand(2), level->getOperand(2), *band) ? next : nullptr;
  }
  if (!updates)
    return box != getShape(op);

  SmallVector<int64_t> tableDims, indexDims, sizes;
  for (auto [dim, size] : llvm::enumerate(bestBox)) {
    tableDims.push_back(size == getShape(op)[dim] ? static_cast<int64_t>(dim) : kNoDim);
    if (tableDims.back() == kNoDim) {
      indexDims.push_back(static_cast<int64_t>(dim));
      sizes.push_back(size);
    }
  }
  SmallVector<Value> coordinates;
  for (auto [nth, dim] : llvm::enumerate(indexDims))
    coordinates.push_back(Expr::iota(b, sizes, static_cast<int64_t>(nth)) + bestCorner[dim]);
  op.replaceAllUsesWith(
      Value(ScatterOp::create(b, op.getType(), CombinerAttr(), Expr(b, updates).reshape(bestBox),
                              table, coordinates, tableDims, indexDims, /*unchecked=*/true)));
  return true;
}

namespace {

struct NarrowUpdatesPass : impl::NarrowUpdatesPassBase<NarrowUpdatesPass> {
  void runOnOperation() override {
    FailureOr<SmallVector<func::FuncOp>> functions = getRankPrograms(getOperation());
    if (failed(functions))
      return signalPassFailure();
    for (func::FuncOp function : *functions) {
      // Users go first, so that a write is seen whole.
      bool changed = false;
      SmallVector<SelectOp> selects;
      function.walk([&](SelectOp op) { selects.push_back(op); });
      for (SelectOp op : llvm::reverse(selects))
        changed |= narrow(op);
      if (changed)
        simplify(function);
    }
  }
};

} // namespace
} // namespace vmesh
