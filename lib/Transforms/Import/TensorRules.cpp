//===- TensorRules.cpp - The tensor dialect as vmesh ops ------------------===//
//
// Upstream leaves an index out of range undefined. Here it is an error when the op runs, even if
// the index is a constant, since the op may stand in a branch that is never taken.
//
//===----------------------------------------------------------------------===//

#include "Importer.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/ShapeOps.h"
#include "vmesh/Dialect/VMesh/IR/WindowOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Traits.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

namespace vmesh::upstream {

static RankedTensorType withSize(Expr x, int64_t dim, int64_t size) {
  SmallVector<int64_t> shape(x.shape());
  shape[dim] = size;
  return RankedTensorType::get(shape, x.element());
}

static SmallVector<int64_t> getAllDims(int64_t ndim) { return llvm::to_vector(llvm::seq(ndim)); }

Expr slice(Expr x, int64_t dim, int64_t start, int64_t size, int64_t step) {
  if (size == x.shape()[dim])
    return x;
  Builder &b = x.getBuilder();
  return {b, SliceOp::create(b, withSize(x, dim, size), x, dim, start, size == 1 ? 1 : step)};
}

static Expr pad(Expr x, int64_t dim, int64_t low, int64_t high, Attribute number = {}) {
  if (low == 0 && high == 0)
    return x;
  Builder &b = x.getBuilder();
  return {b, PadOp::create(b, withSize(x, dim, low + x.shape()[dim] + high), x, dim, low, high,
                           number)};
}

static Expr concat(ArrayRef<Expr> parts, int64_t dim) {
  if (parts.size() == 1)
    return parts[0];
  int64_t size = 0;
  for (Expr part : parts)
    size += part.shape()[dim];
  Builder &b = parts[0].getBuilder();
  return {b, ConcatOp::create(b, withSize(parts[0], dim, size),
                              SmallVector<Value>(parts.begin(), parts.end()), dim)};
}

//===----------------------------------------------------------------------===//
// Single elements
//===----------------------------------------------------------------------===//

static void checkIndex(Operation *op, Expr index, int64_t size) {
  // In a linalg body, an index has been spread over the loops of the others.
  if (auto spread = Value(index).getDefiningOp<BroadcastOp>();
      spread && countElements(index.shape()) > 1)
    index = {index.getBuilder(), spread.getInput()};
  if (auto counter = Value(index).getDefiningOp<ArangeOp>();
      counter && !counter.lacksCoreForm() && index.shape()[0] <= size)
    return;
  if (auto full = Value(index).getDefiningOp<FullOp>())
    if (auto number = dyn_cast<IntegerAttr>(full.getValue()); number && number.getValue().ult(size))
      return;
  Expr isNotNegative = index >= 0;
  emitCheck(op, isNotNegative & (index < size), index,
            "index {} is out of range for a dim of size " + Twine(size));
}

Expr readAt(Operation *op, Expr table, ArrayRef<Expr> coordinates) {
  if (coordinates.empty())
    return table;
  SmallVector<int64_t> shape;
  for (auto [coordinate, size] : llvm::zip_equal(coordinates, table.shape())) {
    checkIndex(op, coordinate, size);
    OpTrait::util::getBroadcastedShape(SmallVector<int64_t>(shape), coordinate.shape(), shape);
  }
  auto stretched = llvm::map_to_vector(
      coordinates, [&](Expr index) -> Value { return index.broadcastTo(shape); });
  Builder &b = table.getBuilder();
  return {b, GatherOp::create(b, RankedTensorType::get(shape, table.element()), table, stretched,
                              SmallVector<int64_t>(table.ndim(), kNoDim),
                              getAllDims(std::ssize(shape)), /*unchecked=*/true)};
}

static Expr overwrite(Expr table, Expr updates, ValueRange coordinates, ArrayRef<int64_t> tableDims,
                      ArrayRef<int64_t> indexDims) {
  if (coordinates.empty())
    return updates;
  Builder &b = table.getBuilder();
  return {b, ScatterOp::create(b, dropPlacements(Value(table).getType()), CombinerAttr(), updates,
                               table, coordinates, tableDims, indexDims, /*unchecked=*/true)};
}

static Imported importExtract(Importer &, tensor::ExtractOp op, ArrayRef<Expr> x) {
  return Exprs{readAt(op, x[0], x.drop_front())};
}

static Imported importInsert(Importer &, tensor::InsertOp op, ArrayRef<Expr> x) {
  Expr table = x[1];
  SmallVector<Value> coordinates;
  for (auto [coordinate, size] : llvm::zip_equal(x.drop_front(2), table.shape())) {
    checkIndex(op, coordinate, size);
    coordinates.push_back(coordinate);
  }
  return Exprs{overwrite(table, x[0], coordinates, SmallVector<int64_t>(table.ndim(), kNoDim), {})};
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

static Imported importEmpty(Importer &importer, Operation *op, ArrayRef<Expr>) {
  Value result = op->getResult(0);
  return Exprs{zeros(importer.getBuilder(), getShape(result), importElementType(result))};
}

static Imported importSplat(Importer &, tensor::SplatOp op, ArrayRef<Expr> x) {
  return Exprs{x[0].broadcastTo(getShape(op))};
}

static Imported importFromElements(Importer &importer, tensor::FromElementsOp op,
                                   ArrayRef<Expr> x) {
  if (x.empty())
    return importEmpty(importer, op, x);
  if (x.size() == 1)
    return Exprs{x[0].broadcastTo(getShape(op))};
  auto parts = llvm::map_to_vector(x, [](Expr element) { return element.reshape(1); });
  return Exprs{concat(parts, 0).reshape(getShape(op))};
}

static Imported importReshape(Importer &, Operation *op, ArrayRef<Expr> x) {
  return Exprs{x[0].reshape(getShape(op->getResult(0)))};
}

static Imported importBitcast(Importer &, tensor::BitcastOp op, ArrayRef<Expr> x) {
  Type element = importElementType(op);
  if (element != x[0].element() && (element.isFloat() || x[0].element().isFloat()))
    return op.emitOpError() << "cannot be imported for floats; convert the value with vmesh.cast, "
                               "or use a vmesh.custom_call";
  return Exprs{x[0].cast(element)};
}

static Imported importRank(Importer &importer, tensor::RankOp, ArrayRef<Expr> x) {
  return Exprs{Expr::index(importer.getBuilder(), x[0].ndim())};
}

static Imported importDim(Importer &importer, tensor::DimOp op, ArrayRef<Expr> x) {
  Builder &b = importer.getBuilder();
  if (std::optional<int64_t> dim = op.getConstantIndex(); dim && *dim >= 0 && *dim < x[0].ndim())
    return Exprs{Expr::index(b, x[0].shape()[*dim])};
  ElementsAttr sizes = b.getI64TensorAttr(x[0].shape());
  Expr table(b, ConstantOp::create(b, sizes.getType(), sizes, /*implicit_replication=*/true));
  return Exprs{readAt(op, table, x[1])};
}

static Imported importConcat(Importer &, tensor::ConcatOp op, ArrayRef<Expr> x) {
  return Exprs{concat(x, static_cast<int64_t>(op.getDim()))};
}

static Imported importPad(Importer &importer, tensor::PadOp op, ArrayRef<Expr> x) {
  Value fill = op.getConstantPaddingValue();
  if (!fill)
    return op.emitOpError() << "cannot be imported with a value that its region computes; yield a "
                               "constant or an outer value, or use tensor.concat";
  auto lows = getConstantIntValues(op.getMixedLowPad());
  auto highs = getConstantIntValues(op.getMixedHighPad());
  if (!lows || !highs)
    return op.emitOpError() << "cannot be imported with computed amounts; write constants, or use "
                               "tensor.insert_slice";
  Attribute constant;
  matchPattern(fill, m_Constant(&constant));
  Expr padded = x[0];
  for (auto [index, low, high, size] : llvm::enumerate(*lows, *highs, getShape(op))) {
    auto dim = static_cast<int64_t>(index);
    if (low < 0 || high < 0 || low > size || high != size - low - padded.shape()[dim])
      return op.emitOpError() << "needs amounts that are not negative, and add up to the result's "
                                 "sizes; cut with tensor.extract_slice";
    if (isa_and_present<IntegerAttr, FloatAttr>(constant)) {
      padded = pad(padded, dim, low, high, toNumber(constant));
      continue;
    }
    if (constant)
      return op.emitOpError() << "cannot be imported with this value; yield an arith.constant";
    auto getEdge = [&](int64_t width) {
      return importer.get(fill).broadcastTo(withSize(padded, dim, width).getShape());
    };
    if (low > 0 || high > 0)
      padded = concat({getEdge(low), padded, getEdge(high)}, dim);
  }
  return Exprs{padded};
}

//===----------------------------------------------------------------------===//
// Slices
//===----------------------------------------------------------------------===//

namespace {

/// What a slice takes of one dim, which has `room` elements.
struct Run {
  OpFoldResult offset, stride;
  int64_t size, room;

  bool isDense() const { return size == 1 || isOneInteger(stride); }
  bool isWhole() const { return size == room && isDense() && isZeroInteger(offset); }
  /// It is known to go forwards, and to lie within the dim.
  bool isStatic() const {
    std::optional<int64_t> start = getConstantIntValue(offset), step = getConstantIntValue(stride);
    return start && step && *start >= 0 && *start < room && *step > 0 &&
           size - 1 <= (room - 1 - *start) / *step;
  }
};

} // namespace

static FailureOr<SmallVector<Run>> getRuns(OffsetSizeAndStrideOpInterface op, Expr whole,
                                           Value part) {
  // A size that is an operand has a `?` in the slice's type, which has been refused already.
  SmallVector<Run> runs;
  for (auto [offset, stride, size, room] : llvm::zip_equal(
           op.getMixedOffsets(), op.getMixedStrides(), op.getStaticSizes(), whole.shape())) {
    if (size < 0)
      return op.emitOpError() << "cannot be imported with computed sizes; write those of "
                              << part.getType();
    runs.push_back({offset, stride, size, room});
  }
  return runs;
}

static Expr getIndex(Importer &importer, OpFoldResult index) {
  if (auto value = dyn_cast<Value>(index))
    return importer.get(value);
  return Expr::index(importer.getBuilder(), cast<IntegerAttr>(cast<Attribute>(index)).getInt());
}

static Expr getCheckedIndices(Importer &importer, Operation *op, const Run &run) {
  Expr indices = Expr::arange(importer.getBuilder(), run.size);
  if (!run.isDense())
    indices = indices * getIndex(importer, run.stride);
  indices = indices + getIndex(importer, run.offset);
  if (!run.isStatic())
    checkIndex(op, indices, run.room);
  return indices;
}

static Imported importExtractSlice(Importer &importer, tensor::ExtractSliceOp op,
                                   ArrayRef<Expr> x) {
  FailureOr<SmallVector<Run>> runs = getRuns(op, x[0], op.getResult());
  if (failed(runs))
    return failure();
  if (op.getType().getNumElements() == 0)
    return importEmpty(importer, op, x);
  Expr part = x[0];
  for (int64_t dim : llvm::seq(part.ndim())) {
    const Run &run = (*runs)[dim];
    if (run.isStatic()) {
      part = slice(part, dim, getConstantIntValue(run.offset).value_or(0), run.size,
                   getConstantIntValue(run.stride).value_or(1));
      continue;
    }
    Expr indices = getCheckedIndices(importer, op, run);
    part = run.isDense() && run.size <= run.room
               ? part.sliceFrom(dim, getIndex(importer, run.offset), run.size)
               : part.take(dim, indices);
  }
  return Exprs{part.reshape(getShape(op))};
}

/// Unlike a scatter, this lets the part stay split.
static Expr insertStatic(Expr whole, Expr part, ArrayRef<Run> runs) {
  Builder &b = whole.getBuilder();
  Expr isInside = Expr::full(b, {}, b.getI1Type(), b.getI64IntegerAttr(1));
  for (int64_t dim : llvm::seq(whole.ndim())) {
    const Run &run = runs[dim];
    if (run.isWhole())
      continue;
    int64_t low = getConstantIntValue(run.offset).value_or(0), end = low + run.size;
    part = pad(part, dim, low, run.room - end);
    Expr index = Expr::arange(b, run.room), hasBegun = index >= low;
    isInside = isInside & (hasBegun & (index < end)).broadcast(whole.shape(), dim);
  }
  return select(isInside, part, whole);
}

static Imported importInsertSlice(Importer &importer, tensor::InsertSliceOp op, ArrayRef<Expr> x) {
  Expr whole = x[1];
  FailureOr<SmallVector<Run>> runs = getRuns(op, whole, op.getSource());
  if (failed(runs))
    return failure();
  if (op.getSourceType().getNumElements() == 0)
    return Exprs{whole};
  Expr part = x[0].reshape(op.getStaticSizes());
  if (llvm::all_of(*runs, [](const Run &run) { return run.isStatic() && run.isDense(); }))
    return Exprs{insertStatic(whole, part, *runs)};

  SmallVector<int64_t> tableDims = getAllDims(whole.ndim()), indexDims, shape;
  for (int64_t dim : llvm::seq(whole.ndim())) {
    if ((*runs)[dim].isWhole())
      continue;
    tableDims[dim] = kNoDim;
    indexDims.push_back(dim);
    shape.push_back((*runs)[dim].size);
  }
  SmallVector<Value> coordinates;
  for (int64_t dim : indexDims)
    coordinates.push_back(
        getCheckedIndices(importer, op, (*runs)[dim]).broadcast(shape, std::ssize(coordinates)));
  return Exprs{overwrite(whole, part, coordinates, tableDims, indexDims)};
}

void addTensorRules(RuleTable &rules) {
  rules.addDefault("tensor", refuse("write it as a linalg.generic"));
  rules.add<tensor::GatherOp>(refuse("use vmesh.gather"));
  rules.add<tensor::ScatterOp>(refuse("use vmesh.scatter"));
  rules.add<tensor::EmptyOp>(importEmpty);
  rules.add<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(
      importReshape);
  rules.add(importBitcast);
  rules.add(importConcat);
  rules.add(importDim);
  rules.add(importExtract);
  rules.add(importExtractSlice);
  rules.add(importFromElements);
  rules.add(importInsert);
  rules.add(importInsertSlice);
  rules.add(importPad);
  rules.add(importRank);
  rules.add(importSplat);
}

} // namespace vmesh::upstream
