//===- ShapeOps.cpp - Ops that rearrange elements -------------------------===//

#include "vmesh/Dialect/VMesh/IR/ShapeOps.h"
#include "Evaluator.h"
#include "LoopNest.h"
#include "vmesh/Dialect/VMesh/IR/DonationOps.h"
#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Dialect/VMesh/IR/PlacementOps.h"

namespace vmesh::reference {

/// Dim `d` of `input` becomes dim `dims[d]` of `result`.
static void moveDims(const Tensor &input, ArrayRef<int64_t> dims, Tensor result) {
  forEachPosition(
      result.getShape(), [&](int64_t i, int64_t from) { result.copy(i, input, from); },
      getStrides(input.getShape(), dims, result.getNdim()));
}

static void evaluate(Evaluator &eval, BroadcastOp op) {
  moveDims(eval.get(op.getInput()), op.getDims(), eval.get(op.getResult()));
}

static void evaluate(Evaluator &eval, TransposeOp op) {
  Dims inverse(op.getDims().size());
  for (auto [resultDim, inputDim] : llvm::enumerate(op.getDims()))
    inverse[inputDim] = static_cast<int64_t>(resultDim);
  moveDims(eval.get(op.getInput()), inverse, eval.get(op.getResult()));
}

static void evaluate(Evaluator &eval, ReshapeOp op) {
  eval.get(op.getResult()).assign(eval.get(op.getInput()));
}

/// A start that has dims is a batch of starts, for the leading dims of the result.
static void evaluate(Evaluator &eval, DynamicSliceOp op) {
  Tensor input = eval.get(op.getInput()), start = eval.get(op.getStart());
  Tensor result = eval.get(op.getResult());
  size_t ndim = result.getNdim();
  int64_t dim = op.getDim();
  int64_t lastStart = input.getShape()[dim] - result.getShape()[dim];
  Dims strides = getTrailingStrides(input.getShape(), ndim);
  forEachPosition(
      result.getShape(),
      [&](int64_t i, int64_t from, int64_t inStart) {
        int64_t first = std::clamp<int64_t>(start.get<int64_t>(inStart), 0, lastStart);
        result.copy(i, input, from + first * strides[dim]);
      },
      strides, getStrides(start.getShape(), countFrom(0, start.getNdim()), ndim));
}

/// A global value is the same on every placement.
static void evaluateIdentity(Evaluator &eval, Operation *op) {
  eval.bind(op->getResults(), eval.getAll(op->getOperands()));
}

void addShapeOps(OpTable &table) {
  table.add<BroadcastOp>(evaluate);
  table.add<TransposeOp>(evaluate);
  table.add<ReshapeOp>(evaluate);
  table.add<DynamicSliceOp>(evaluate);
  table.addUnallocated<RedistributeOp>(evaluateIdentity);
  table.addUnallocated<ConstrainOp>(evaluateIdentity);
  table.addUnallocated<InChunksOp>(evaluateIdentity);
  table.addUnallocated<AssignOp>(evaluateIdentity);
}

} // namespace vmesh::reference
