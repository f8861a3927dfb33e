//===- IndexingOps.cpp - Reading and writing at computed coordinates ------===//

#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "Arithmetic.h"
#include "Evaluator.h"
#include "LoopNest.h"

#include "llvm/ADT/StringExtras.h"

namespace vmesh::reference {

LogicalResult checkInRange(Operation *op, const Tensor &indices, int64_t size) {
  return indices.visitRealType([&]<typename T>(T) -> LogicalResult {
    std::optional<T> worst;
    for (int64_t i = 0, count = indices.getNumElements(); i < count; ++i)
      if (int64_t index = indices.get<int64_t>(i); index < 0 || index >= size)
        worst = maximum(worst.value_or(indices.get<T>(i)), indices.get<T>(i));
    if (!worst)
      return success();
    return emitRunError(op) << "index " << *worst << " is out of range for a dim of size " << size;
  });
}

namespace {
/// Where in a table each element of another tensor lies: a gather's result, or a scatter's updates.
struct TableAccess {
  Tensor table;
  Tensors coordinates;
  /// As on `vmesh.gather`.
  Dims tableDims, indexDims;

  LogicalResult check(Operation *op) const {
    const Tensor *coordinate = coordinates.begin();
    for (auto [dim, size] : llvm::zip_equal(tableDims, table.getShape()))
      if (dim == kNoDim && failed(checkInRange(op, *coordinate++, size)))
        return failure();
    return success();
  }

  /// Calls `visit(position, inTable)`, in row-major order, for the elements that are in range.
  void forEach(ArrayRef<int64_t> shape, function_ref<void(int64_t, int64_t)> visit) const {
    ArrayRef<int64_t> tableShape = table.getShape();
    Shape tableStrides = computeStrides(tableShape);
    auto locate = [&](int64_t i, int64_t inTable, int64_t inCoordinates) {
      const Tensor *coordinate = coordinates.begin();
      for (size_t dim = 0; dim < tableDims.size(); ++dim) {
        if (tableDims[dim] != kNoDim)
          continue;
        int64_t index = (coordinate++)->get<int64_t>(inCoordinates);
        if (index < 0 || index >= tableShape[dim])
          return;
        inTable += index * tableStrides[dim];
      }
      visit(i, inTable);
    };
    ArrayRef<int64_t> indexShape;
    if (!coordinates.empty())
      indexShape = coordinates.front().getShape();
    forEachPosition(shape, locate, getStrides(tableShape, tableDims, shape.size()),
                    getStrides(indexShape, indexDims, shape.size()));
  }
};
} // namespace

template <typename OpTy>
static TableAccess getAccess(Evaluator &eval, OpTy op) {
  return {eval.get(op.getTable()), eval.getAll(op.getCoordinates()), Dims(op.getTableDims()),
          Dims(op.getIndexDims())};
}

/// Combines `scale` times each update into the table. An element is rounded once, at the end.
static LogicalResult accumulate(Evaluator &eval, Operation *op, const TableAccess &access,
                                const Tensor &updates, Combiner combiner, Attribute scale = {}) {
  const Tensor &table = access.table;
  FailureOr<Tensor> totals =
      eval.allocate(op, ArrayType{getWideType(table.getElementType()), table.getType().shape});
  if (failed(totals))
    return failure();
  totals->assign(table);
  table.visitWideType([&]<typename T>(T) {
    T factor = getNumber<T>(scale, 1);
    access.forEach(updates.getShape(), [&](int64_t i, int64_t inTable) {
      T update = multiply(factor, updates.get<T>(i));
      totals->set(inTable, combine(combiner, totals->get<T>(inTable), update));
    });
  });
  eval.get(op->getResult(0)).assign(*totals);
  return success();
}

static LogicalResult evaluate(Evaluator &eval, GatherOp op) {
  TableAccess access = getAccess(eval, op);
  if (!op.getUnchecked() && failed(access.check(op)))
    return failure();
  Tensor result = eval.get(op.getResult());
  access.forEach(result.getShape(),
                 [&](int64_t i, int64_t inTable) { result.copy(i, access.table, inTable); });
  return success();
}

static LogicalResult evaluate(Evaluator &eval, ScatterOp op) {
  TableAccess access = getAccess(eval, op);
  if (!op.getUnchecked() && failed(access.check(op)))
    return failure();
  Tensor updates = eval.get(op.getUpdates()), result = eval.get(op.getResult());
  if (std::optional<Combiner> combiner = op.getCombiner())
    return accumulate(eval, op, access, updates, *combiner);
  result.assign(access.table);
  access.forEach(updates.getShape(),
                 [&](int64_t i, int64_t inTable) { result.copy(inTable, updates, i); });
  return success();
}

static LogicalResult evaluate(Evaluator &eval, EmbeddingOp op) {
  Tensor table = eval.get(op.getTable()), ids = eval.get(op.getIds());
  if (failed(checkInRange(op, ids, table.getShape().front())))
    return failure();
  Tensor result = eval.get(op.getResult());
  int64_t length = countElements(table.getShape().drop_front());
  for (int64_t i = 0, count = ids.getNumElements(); i < count; ++i)
    result.copy(i * length, table, ids.get<int64_t>(i) * length, length);
  return success();
}

static LogicalResult evaluate(Evaluator &eval, OneHotOp op) {
  Tensor labels = eval.get(op.getLabels()), result = eval.get(op.getResult());
  int64_t classes = op.getClasses();
  if (failed(checkInRange(op, labels, classes)))
    return failure();
  for (int64_t i = 0, count = labels.getNumElements(); i < count; ++i)
    result.set<int64_t>(i * classes + labels.get<int64_t>(i), 1);
  return success();
}

static LogicalResult evaluate(Evaluator &eval, IndexAddOp op) {
  Tensor input = eval.get(op.getInput());
  TableAccess access{
      input, {eval.get(op.getIndex())}, countFrom(0, input.getNdim()), {op.getDim()}};
  access.tableDims[op.getDim()] = kNoDim;
  if (failed(access.check(op)))
    return failure();
  return accumulate(eval, op, access, eval.get(op.getSource()), Combiner::Sum, op.getAlphaAttr());
}

static LogicalResult evaluate(Evaluator &eval, CheckOp op) {
  Tensor condition = eval.get(op.getCondition()), witness = eval.get(op.getWitness());
  std::optional<int64_t> worst;
  for (int64_t i = 0, count = condition.getNumElements(); i < count; ++i)
    if (!condition.get<uint64_t>(i))
      worst = std::max(worst, std::optional(witness.get<int64_t>(i)));
  if (!worst)
    return success();
  SmallVector<StringRef> pieces;
  op.getMessage().split(pieces, "{}");
  return op.emitError(llvm::join(pieces, std::to_string(*worst)));
}

void addIndexingOps(OpTable &table) {
  table.add<GatherOp>(evaluate);
  table.add<ScatterOp>(evaluate);
  table.add<EmbeddingOp>(evaluate);
  table.add<OneHotOp>(evaluate);
  table.add<IndexAddOp>(evaluate);
  table.add<CheckOp>(evaluate);
}

} // namespace vmesh::reference
