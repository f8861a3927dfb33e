//===- WindowOps.cpp - Ops that move elements along a dim -----------------===//

#include "vmesh/Dialect/VMesh/IR/WindowOps.h"
#include "Evaluator.h"
#include "LoopNest.h"

namespace vmesh::reference {

static void evaluate(Evaluator &eval, SliceOp op) {
  Tensor input = eval.get(op.getInput()), result = eval.get(op.getResult());
  for (int64_t i = 0; i < result.getShape()[op.getDim()]; ++i)
    result.copySlices(op.getDim(), i, input, op.getStart() + i * op.getStep(), 1);
}

static void evaluate(Evaluator &eval, ReverseOp op) {
  Tensor input = eval.get(op.getInput()), result = eval.get(op.getResult());
  for (int64_t i = 0, size = result.getShape()[op.getDim()]; i < size; ++i)
    result.copySlices(op.getDim(), i, input, size - 1 - i, 1);
}

static void evaluate(Evaluator &eval, PadOp op) {
  Tensor input = eval.get(op.getInput()), result = eval.get(op.getResult());
  result.fill(op.getValueAttr());
  result.copySlices(op.getDim(), op.getLow(), input, 0, input.getShape()[op.getDim()]);
}

static void evaluate(Evaluator &eval, ConcatOp op) {
  Tensor result = eval.get(op.getResult());
  int64_t offset = 0;
  for (const Tensor &input : eval.getAll(op.getInputs())) {
    int64_t size = input.getShape()[op.getDim()];
    result.copySlices(op.getDim(), offset, input, 0, size);
    offset += size;
  }
}

static void evaluate(Evaluator &eval, UnfoldOp op) {
  Tensor input = eval.get(op.getInput()), result = eval.get(op.getResult());
  int64_t dim = op.getDim();
  // With one window or one element in each, the step or dilation may be too large to multiply.
  auto scale = [&](int64_t size, int64_t by) { return size == 1 ? 0 : by; };
  Shape strides = computeStrides(input.getShape());
  strides.push_back(strides[dim] * scale(op.getSize(), op.getDilation()));
  strides[dim] *= scale(result.getShape()[dim], op.getStep());
  forEachPosition(
      result.getShape(), [&](int64_t i, int64_t from) { result.copy(i, input, from); }, strides);
}

void addWindowOps(OpTable &table) {
  table.add<SliceOp>(evaluate);
  table.add<ReverseOp>(evaluate);
  table.add<PadOp>(evaluate);
  table.add<ConcatOp>(evaluate);
  table.add<UnfoldOp>(evaluate);
}

} // namespace vmesh::reference
