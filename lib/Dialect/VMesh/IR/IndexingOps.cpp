//===- IndexingOps.cpp - Reading and writing at computed coordinates ------===//
//
// Gather and scatter relate the same three things: a table, coordinates, and the elements that are
// read from the table or written to it. `TableAccess` holds what they share.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "DimAttributes.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Dialect/VMesh/IR/ShapeOps.h"
#include "vmesh/Dialect/VMesh/IR/Syntax.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh {

Expr checkRange(Operation *op, Expr indices, int64_t size) {
  Builder &b = indices.getBuilder();
  Expr wide = indices.cast(b.getI64Type());
  CheckOp::create(b, (wide >= 0) & (wide < size), wide,
                  ("'" + op->getName().getStringRef() +
                   "' index {} is out of range for a dim of size " + Twine(size))
                      .str());
  return wide;
}

std::optional<int64_t> getIotaDim(Value tensor) {
  auto broadcast = tensor.getDefiningOp<BroadcastOp>();
  auto arange = (broadcast ? broadcast.getInput() : tensor).getDefiningOp<ArangeOp>();
  if (!arange || arange.lacksCoreForm() || !isTransparent(arange) || !isTransparent(tensor))
    return std::nullopt;
  int64_t dim = broadcast ? broadcast.getDims()[0] : 0;
  return getShape(tensor)[dim] == getShape(arange)[0] ? std::optional(dim) : std::nullopt;
}

Expr toLocalIndices(Expr indices, const LocalDim &part) {
  if (!part.isSplit)
    return indices;
  Builder &b = indices.getBuilder();
  Expr local = indices - Expr(b, part.offset);
  return part.hasPadding ? select(local < Expr(b, part.size), local, -1) : local;
}

static std::optional<int64_t> findDim(ArrayRef<int64_t> dims, int64_t dim) {
  const int64_t *found = llvm::find(dims, dim);
  return found == dims.end() ? std::nullopt : std::optional(found - dims.begin());
}

namespace {

template <typename Op>
class TableAccess {
public:
  TableAccess(Op op, Value elements)
      : op(op), elements(elements), table(op.getTableMutable().getOperandNumber()),
        firstCoordinate(table + 1) {
    for (auto [dim, mapped] : llvm::enumerate(op.getTableDims()))
      if (mapped == kNoDim)
        indexedDims.push_back(dim);
  }

  LogicalResult verify() {
    if (std::ssize(op.getTableDims()) != getNdim(op.getTable()))
      return op.emitOpError() << "needs an entry in 'table_dims' for each dim of the table";
    if (indexedDims.empty() || indexedDims.size() != op.getCoordinates().size())
      return op.emitOpError() << "needs at least one 'none' in 'table_dims', and a coordinate "
                                 "tensor for each";
    for (Value coordinate : op.getCoordinates())
      if (failed(verifyNdim(op, "coordinates", coordinate, std::ssize(op.getIndexDims()))))
        return failure();
    if (failed(verifyDims(op, "table_dims", op.getTableDims(), getNdim(elements), true)) ||
        failed(verifyDims(op, "index_dims", op.getIndexDims(), getNdim(elements))))
      return failure();
    for (int64_t dim : llvm::seq(getNdim(elements)))
      if (!findDim(op.getTableDims(), dim) && !findDim(op.getIndexDims(), dim))
        return op.emitOpError() << "names dim " << dim << " of " << elements.getType()
                                << " in neither 'table_dims' nor 'index_dims'";
    return verifySignature(op);
  }

  /// Gives the last factor, which is dim `dim` of the elements, to the table and the coordinates.
  void describe(SignatureBuilder &sig, int64_t dim) {
    if (std::optional<int64_t> tableDim = findDim(op.getTableDims(), dim))
      sig.operand(table, *tableDim);
    if (std::optional<int64_t> indexDim = findDim(op.getIndexDims(), dim))
      for (unsigned operand : getCoordinateOperands())
        sig.operand(operand, *indexDim);
  }

  auto getCoordinateOperands() { return llvm::seq(firstCoordinate, op->getNumOperands()); }
  ArrayRef<int64_t> getIndexedDims() { return indexedDims; }

  bool lacksCoreForm() {
    return !op.getUnchecked() || llvm::any_of(op.getCoordinates(), [](Value coordinate) {
      return !getElementType(coordinate).isSignlessInteger(64);
    });
  }

  Value toCoreForm(Builder &b) {
    OpRebuild core{b, op->getOperands(), {dropPlacements(op.getType())}};
    for (auto [operand, dim] : llvm::zip_equal(getCoordinateOperands(), indexedDims)) {
      Expr coordinate(b, core.operands[operand]);
      core.operands[operand] = op.getUnchecked()
                                   ? coordinate.cast(b.getI64Type())
                                   : checkRange(op, coordinate, getShape(op.getTable())[dim]);
    }
    auto copy = cast<Op>(core.clone(op));
    copy.setUnchecked(true);
    return copy;
  }

  /// If each example has its own table and its own coordinates, an arange picks the table. The
  /// batch is never folded into another dim, so that it can stay sharded.
  Value rebuild(Batch batch) {
    SmallVector<int64_t> tableDims = shiftDims(op.getTableDims());
    SmallVector<int64_t> indexDims = shiftDims(op.getIndexDims());
    bool hasOwnCoordinates =
        llvm::is_contained(ArrayRef(batch.isBatched).drop_front(firstCoordinate), true);
    SmallVector<int64_t> shape = {batch.size};
    llvm::append_range(shape, getShape(op.getCoordinates().front()));
    if (hasOwnCoordinates) {
      indexDims.insert(indexDims.begin(), 0);
      for (unsigned operand : getCoordinateOperands())
        batch.operands[operand] = Expr(batch.builder, batch.operands[operand]).broadcastTo(shape);
    }
    if (batch.isBatched[table])
      tableDims.insert(tableDims.begin(), hasOwnCoordinates ? kNoDim : 0);
    if (batch.isBatched[table] && hasOwnCoordinates)
      batch.operands.insert(batch.operands.begin() + firstCoordinate,
                            Expr::iota(batch.builder, shape, 0));
    auto copy = cast<Op>(batch.clone(op));
    copy.setTableDims(tableDims);
    copy.setIndexDims(indexDims);
    return copy;
  }

  /// `tensor` is the position of the elements among the operands and results.
  Value unmerge(const Unmerged &fine, unsigned tensor) {
    auto copy = cast<Op>(fine.clone(op));
    copy.setTableDims(fine.mapDims(tensor, op.getTableDims()));
    copy.setIndexDims(fine.mapDims(tensor, op.getIndexDims()));
    return copy;
  }

  Value localize(Shard &shard) {
    for (auto [operand, dim] : llvm::zip_equal(getCoordinateOperands(), indexedDims))
      shard.operands[operand] = toLocalIndices(Expr(shard.builder, shard.operands[operand]),
                                               shard.getOperandDim(table, dim));
    return shard.clone(op)->getResult(0);
  }

  /// The table's index for the element at `index`, or zeros if it is out of range; and which.
  std::pair<SmallVector<Value>, Value> emitTableIndex(ElementEmitter &emitter, ValueRange index) {
    Builder &b = emitter.getBuilder();
    auto coordinateIndex =
        llvm::map_to_vector(op.getIndexDims(), [&](int64_t dim) { return index[dim]; });
    auto tableIndex = llvm::map_to_vector(
        op.getTableDims(), [&](int64_t dim) { return dim == kNoDim ? Value() : index[dim]; });
    Value allInRange;
    for (auto [coordinates, dim] : llvm::zip_equal(op.getCoordinates(), indexedDims)) {
      Value coordinate = emitter.read(coordinates, coordinateIndex);
      Value inRange = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, coordinate,
                                            scalar::index(b, getShape(op.getTable())[dim]));
      tableIndex[dim] = arith::SelectOp::create(b, inRange, coordinate, scalar::index(b, 0));
      allInRange = allInRange ? arith::AndIOp::create(b, allInRange, inRange) : inRange;
    }
    return {tableIndex, allInRange};
  }

  /// A coordinate that counts along a dim of the elements makes that dim a parallel factor.
  LogicalResult foldIotaCoordinate(PatternRewriter &rewriter) {
    if (indexedDims.size() < 2)
      return failure();
    for (auto [position, coordinate, dim] : llvm::enumerate(op.getCoordinates(), indexedDims)) {
      std::optional<int64_t> along = getIotaDim(coordinate);
      if (!along || getShape(coordinate)[*along] != getShape(op.getTable())[dim] ||
          findDim(op.getTableDims(), op.getIndexDims()[*along]))
        continue;
      SmallVector<int64_t> tableDims(op.getTableDims());
      tableDims[dim] = op.getIndexDims()[*along];
      rewriter.startOpModification(op);
      op.getCoordinatesMutable().erase(position);
      op.setTableDims(tableDims);
      rewriter.finalizeOpModification(op);
      return success();
    }
    return failure();
  }

private:
  Op op;
  Value elements;
  unsigned table, firstCoordinate;
  SmallVector<int64_t> indexedDims;
};

} // namespace

static TableAccess<GatherOp> access(GatherOp op) { return {op, op.getResult()}; }
static TableAccess<ScatterOp> access(ScatterOp op) { return {op, op.getUpdates()}; }

//===----------------------------------------------------------------------===//
// check
//===----------------------------------------------------------------------===//

LogicalResult CheckOp::verify() {
  return failure(failed(verifyNdim(*this, "a witness", getWitness(), getNdim(getCondition()))) ||
                 failed(verifySignature(*this)));
}

Signature CheckOp::getSignature() {
  SignatureBuilder sig(*this);
  for (int64_t dim : llvm::seq(getNdim(getCondition())))
    sig.parallel().operand(0, dim).operand(1, dim);
  return sig.build();
}

SmallVector<Value> CheckOp::localize(Shard &shard) {
  Expr condition(shard.builder, shard.operands[0]);
  for (int64_t dim : llvm::seq(condition.ndim()))
    if (LocalDim local = shard.getOperandDim(0, dim); local.hasPadding)
      condition = condition.maskFrom(dim, Expr(shard.builder, local.size), condition.scalar(1));
  shard.operands[0] = condition;
  return shard.clone(*this)->getResults();
}

//===----------------------------------------------------------------------===//
// gather
//===----------------------------------------------------------------------===//

LogicalResult GatherOp::verify() { return access(*this).verify(); }
void GatherOp::getEffects(Effects &effects) { addFailure(*this, effects); }
bool GatherOp::lacksCoreForm() { return access(*this).lacksCoreForm(); }
SmallVector<Value> GatherOp::toCoreForm(Builder &b) { return {access(*this).toCoreForm(b)}; }
SmallVector<Value> GatherOp::rebuild(const Batch &batch) { return {access(*this).rebuild(batch)}; }
SmallVector<Value> GatherOp::localize(Shard &shard) { return {access(*this).localize(shard)}; }
LogicalResult GatherOp::canonicalize(GatherOp op, PatternRewriter &rewriter) {
  return access(op).foldIotaCoordinate(rewriter);
}

Signature GatherOp::getSignature() {
  SignatureBuilder sig(*this);
  TableAccess table = access(*this);
  for (int64_t dim : llvm::seq(getNdim(*this)))
    table.describe(sig.parallel().result(0, dim), dim);
  for (int64_t dim : table.getIndexedDims())
    sig.indexed().operand(0, dim);
  for (unsigned operand : llvm::seq(getNumOperands()))
    sig.mayLackFactors(operand);
  return sig.linearIn(0).build();
}

SmallVector<Value> GatherOp::unmerge(const Unmerged &fine) {
  return {access(*this).unmerge(fine, getNumOperands())};
}

Bounds GatherOp::getBounds(BoundsOf of) { return of(getTable()) | Bounds{0, 0}; }

ElementCost GatherOp::getElementCost() { return ElementCost::Cheap; }

Value GatherOp::emitElement(ElementEmitter &emitter, ValueRange index) {
  Builder &b = emitter.getBuilder();
  Type element = getElementType(*this);
  Value zero = scalar::constant(b, element, scalar::getIdentity(Combiner::Sum, element));
  if (getTable().getType().getNumElements() == 0)
    return zero;
  auto [tableIndex, inRange] = access(*this).emitTableIndex(emitter, index);
  return arith::SelectOp::create(b, inRange, emitter.read(getTable(), tableIndex), zero);
}

//===----------------------------------------------------------------------===//
// scatter
//===----------------------------------------------------------------------===//

LogicalResult ScatterOp::verify() {
  if (getCombiner() == Combiner::Avg)
    return emitOpError() << "cannot combine by 'avg'; scatter a sum and a count, and divide";
  return failure((getCombiner() && failed(verifyCombiner(*this, *getCombiner()))) ||
                 failed(verifyNdim(*this, "a result", *this, getNdim(getTable()))) ||
                 failed(access(*this).verify()));
}

void ScatterOp::getEffects(Effects &effects) { addFailure(*this, effects); }
bool ScatterOp::lacksCoreForm() { return access(*this).lacksCoreForm(); }
SmallVector<Value> ScatterOp::toCoreForm(Builder &b) { return {access(*this).toCoreForm(b)}; }
SmallVector<Value> ScatterOp::rebuild(const Batch &batch) { return {access(*this).rebuild(batch)}; }
SmallVector<Value> ScatterOp::localize(Shard &shard) { return {access(*this).localize(shard)}; }
LogicalResult ScatterOp::canonicalize(ScatterOp op, PatternRewriter &rewriter) {
  return access(op).foldIotaCoordinate(rewriter);
}

Signature ScatterOp::getSignature() {
  SignatureBuilder sig(*this);
  TableAccess table = access(*this);
  // Parts that are rounded to 16 bits would lose too much.
  bool allowsParts = getCombiner() && !isHalfWidthFloat(getElementType(*this));
  for (int64_t dim : llvm::seq(getNdim(getUpdates()))) {
    if (std::optional<int64_t> tableDim = findDim(getTableDims(), dim))
      sig.parallel().result(0, *tableDim);
    else if (allowsParts)
      sig.reduced(*getCombiner());
    else
      sig.whole();
    table.describe(sig.operand(0, dim), dim);
  }
  for (int64_t dim : table.getIndexedDims())
    sig.indexed().operand(1, dim).result(0, dim);
  for (unsigned operand : table.getCoordinateOperands())
    sig.mayLackFactors(operand);
  if (allowsParts && getCombiner() == Combiner::Sum)
    sig.linearIn({0, 1});
  return sig.accumulatesInto(1).build();
}

SmallVector<Value> ScatterOp::unmerge(const Unmerged &fine) {
  return {access(*this).unmerge(fine, 0)};
}

Role ScatterOp::getRole() { return getCombiner() == Combiner::Sum ? Role::Scatter : Role::None; }

Bounds ScatterOp::getBounds(BoundsOf of) {
  return getCombiner() ? Bounds() : of(getUpdates()) | of(getTable());
}

std::pair<SmallVector<Value>, Value> ScatterOp::emitTarget(ElementEmitter &emitter,
                                                           ValueRange index) {
  return access(*this).emitTableIndex(emitter, index);
}

//===----------------------------------------------------------------------===//
// embedding, one_hot and index_add
//===----------------------------------------------------------------------===//

LogicalResult EmbeddingOp::verify() {
  return failure(failed(verifyNdim(*this, "a table", getTable(), 2)) ||
                 failed(verifyNdim(*this, "a result", *this, getNdim(getIds()) + 1)) ||
                 failed(verifySignature(*this)));
}

Signature EmbeddingOp::getSignature() {
  SignatureBuilder sig(*this);
  for (int64_t dim : llvm::seq(getNdim(getIds())))
    sig.parallel().operand(1, dim).result(0, dim);
  sig.parallel().operand(0, 1).result(0, getNdim(getIds()));
  return sig.indexed().operand(0, 0).linearIn(0).build();
}

SmallVector<Value> EmbeddingOp::toCoreForm(Builder &b) {
  Value ids = checkRange(*this, Expr(b, getIds()), getShape(getTable())[0]);
  int64_t ndim = getNdim(ids);
  return {GatherOp::create(b, dropPlacements(getType()), getTable(), ids,
                           ArrayRef<int64_t>{kNoDim, ndim}, llvm::to_vector(llvm::seq(ndim)),
                           /*unchecked=*/true)};
}

LogicalResult OneHotOp::verify() {
  if (failed(verifyNdim(*this, "a result", *this, getNdim(getLabels()) + 1)))
    return failure();
  if (getClasses() < 0 || !mayBeEqual(getShape(*this).back(), getClasses()))
    return emitOpError() << "has " << getClasses() << " classes, but the result's last dim is "
                         << getShape(*this).back();
  return verifySignature(*this);
}

void OneHotOp::inferSizes(SizeInference &sizes) {
  sizes.give(*this, getNdim(getLabels()), getClasses());
}

Signature OneHotOp::getSignature() {
  SignatureBuilder sig(*this);
  for (int64_t dim : llvm::seq(getNdim(getLabels())))
    sig.parallel().operand(0, dim).result(0, dim);
  return sig.parallel().result(0, getNdim(getLabels())).build();
}

SmallVector<Value> OneHotOp::toCoreForm(Builder &b) {
  Expr labels = checkRange(*this, Expr(b, getLabels()), getClasses());
  Expr stretched = labels.broadcastAlong(getShape(*this), labels.ndim());
  return {stretched.equals(Expr::arange(b, getClasses())).cast(getElementType(*this))};
}

LogicalResult IndexAddOp::verify() {
  int64_t ndim = getNdim(getInput());
  return failure(failed(verifyDims(*this, "dim", getDim(), ndim)) ||
                 failed(verifyNdim(*this, "an index", getIndex(), 1)) ||
                 failed(verifyNdim(*this, "a source", getSource(), ndim)) ||
                 failed(verifyNdim(*this, "a result", *this, ndim)) ||
                 (getAlpha() && failed(verifyFits(*this, *getAlpha(), getElementType(*this)))) ||
                 failed(verifySignature(*this)));
}

Signature IndexAddOp::getSignature() {
  SignatureBuilder sig(*this);
  for (int64_t dim : llvm::seq(getNdim(*this)))
    if (dim != getDim())
      sig.parallel().operand(0, dim).operand(2, dim).result(0, dim);
  sig.indexed().operand(0, getDim()).result(0, getDim());
  sig.reduced(Combiner::Sum).operand(1, 0).operand(2, getDim());
  return sig.accumulatesInto(0).linearIn({0, 2}).build();
}

SmallVector<Value> IndexAddOp::toCoreForm(Builder &b) {
  Value index = checkRange(*this, Expr(b, getIndex()), getShape(getInput())[getDim()]);
  Expr updates(b, getSource());
  if (getAlpha() && toDouble(*getAlpha()) != 1)
    updates = (updates.widen() * *getAlpha()).cast(updates.element());
  auto tableDims = llvm::to_vector(llvm::seq(updates.ndim()));
  tableDims[getDim()] = kNoDim;
  return {ScatterOp::create(b, dropPlacements(getType()),
                            CombinerAttr::get(getContext(), Combiner::Sum), updates, getInput(),
                            index, tableDims, ArrayRef<int64_t>{getDim()}, /*unchecked=*/true)};
}

} // namespace vmesh
