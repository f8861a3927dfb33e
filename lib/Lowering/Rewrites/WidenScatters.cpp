//===- WidenScatters.cpp - Scatters into f16 and bf16 that accumulate in f32 ===//
//
// A total that is rounded after each update stops growing: in bf16, ones add up to 256. So the
// totals are kept in f32. A small table is widened whole. Of a large one only the rows that are
// named are read and written, and the updates of one row meet in the place of the first of them.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/OrderingOps.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"
#include "vmesh/Lowering/Rewrites/RankPrograms.h"
#include "vmesh/Passes.h"

namespace vmesh {

#define GEN_PASS_DEF_WIDENSCATTERSPASS
#include "vmesh/Passes.h.inc"

/// `op` with other operands.
static Expr scatterLike(ScatterOp op, CombinerAttr combiner, Expr updates, Value table,
                        ValueRange coordinates) {
  Builder &b = updates.getBuilder();
  return {b, ScatterOp::create(b, table.getType(), combiner, updates, table, coordinates,
                               op.getTableDims(), op.getIndexDims(), /*unchecked=*/true)};
}

/// For each set of coordinates, a number for the row that it names, or -1 if there is none.
static Expr numberRows(Builder &b, ScatterOp op) {
  ArrayRef<int64_t> shape = getShape(op.getCoordinates().front());
  Expr row = Expr::index(b, 0), isInRange = row.equals(0);
  ValueRange coordinates = op.getCoordinates();
  for (auto [dim, size] : llvm::zip_equal(op.getTableDims(), getShape(op.getTable()))) {
    if (dim == kNoDim) {
      Expr coordinate(b, coordinates.front());
      coordinates = coordinates.drop_front();
      row = row * size + coordinate;
      isInRange = isInRange & (coordinate >= 0) & (coordinate < size);
    } else if (const auto *at = llvm::find(op.getIndexDims(), dim); at != op.getIndexDims().end()) {
      row = row * size + Expr::iota(b, shape, at - op.getIndexDims().begin());
    }
  }
  return select(isInRange, row, -1);
}

/// For each element of a vector, the first position that holds the same.
static Expr findFirstEqual(Expr keys) {
  Builder &b = keys.getBuilder();
  Type type = Value(keys).getType();
  Expr positions = Expr::arange(b, keys.shape()[0]);
  auto sort = SortByOp::create(b, type, type, keys, positions, int64_t{0}, /*descending=*/false);
  Expr sorted(b, sort.getSortedKeys()), origins(b, sort.getSortedLabels());
  Expr starts = select(sorted.compare(Predicate::Ne, sorted.take(0, positions - 1)), positions, 0);
  Expr firsts =
      origins.take(0, Expr(b, ScanOp::create(b, type, Combiner::Max, starts, int64_t{0})));
  return {b, ScatterOp::create(b, type, CombinerAttr(), firsts, positions, Value(origins),
                               ArrayRef(kNoDim), ArrayRef<int64_t>{0}, /*unchecked=*/true)};
}

static Expr accumulateRows(Builder &b, ScatterOp op) {
  ArrayRef<int64_t> shape = getShape(op.getCoordinates().front());
  int64_t count = countElements(shape);
  Expr firsts = findFirstEqual(numberRows(b, op).reshape(count)).reshape(shape);

  // The totals have the updates' shape, and so take a coordinate for each of the index dims.
  Expr updates(b, op.getUpdates());
  auto totalDims = llvm::to_vector(llvm::seq(updates.ndim()));
  SmallVector<Value> places(updates.ndim());
  Expr rest = firsts;
  for (auto [dim, size] : llvm::reverse(llvm::zip_equal(op.getIndexDims(), shape))) {
    totalDims[dim] = kNoDim;
    places[dim] = rest - rest / size * size;
    rest = rest / size;
  }
  llvm::erase(places, Value());
  Expr rows(b, GatherOp::create(b, op.getUpdates().getType(), op.getTable(), op.getCoordinates(),
                                op.getTableDims(), op.getIndexDims(), /*unchecked=*/true));
  Value start = rows.widen();
  Expr totals(b, ScatterOp::create(b, start.getType(), op.getCombinerAttr(), updates.widen(), start,
                                   places, totalDims, op.getIndexDims(), /*unchecked=*/true));

  SmallVector<Value> coordinates(op.getCoordinates());
  coordinates[0] =
      select(firsts.equals(Expr::arange(b, count).reshape(shape)), Expr(b, coordinates[0]), -1);
  return scatterLike(op, nullptr, totals.cast(updates.element()), op.getTable(), coordinates);
}

static void widen(ScatterOp op) {
  // Sorting a row's number takes about as long as widening and rounding so many elements.
  constexpr int64_t kSortCost = 64;
  int64_t rows = getNumElements(op.getCoordinates().front());
  int64_t updates = getNumElements(op.getUpdates());
  if (!isHalfWidthFloat(getElementType(op)) || rows <= 1 || updates == 0 ||
      (op.getCombiner() != Combiner::Sum && op.getCombiner() != Combiner::Prod))
    return;
  Builder b(op.getLoc(), op);
  op.replaceAllUsesWith(
      Value(getNumElements(op) > updates + kSortCost * rows
                ? accumulateRows(b, op)
                : scatterLike(op, op.getCombinerAttr(), Expr(b, op.getUpdates()).widen(),
                              Expr(b, op.getTable()).widen(), op.getCoordinates())
                      .cast(getElementType(op))));
  op.erase();
}

namespace {

struct WidenScattersPass : impl::WidenScattersPassBase<WidenScattersPass> {
  void runOnOperation() override {
    FailureOr<SmallVector<func::FuncOp>> functions = getRankPrograms(getOperation());
    if (failed(functions))
      return signalPassFailure();
    for (func::FuncOp function : *functions)
      function.walk(widen);
  }
};

} // namespace
} // namespace vmesh
