//===- MappingOps.cpp - Calls, and loops over examples --------------------===//

#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "Evaluator.h"
#include "LoopNest.h"
#include "vmesh/Dialect/VMesh/IR/AlgebraOps.h"

#include "llvm/Support/SaveAndRestore.h"

namespace vmesh::reference {

/// Calls `visit(inBatch, inExample, count)` for each contiguous run of one slice along `dim`.
static void forEachRun(const Tensor &batch, int64_t dim, int64_t example,
                       function_ref<void(int64_t, int64_t, int64_t)> visit) {
  if (batch.getNumElements() == 0)
    return;
  ArrayRef<int64_t> shape = batch.getShape();
  int64_t numRuns = countElements(shape.take_front(dim));
  int64_t length = countElements(shape.drop_front(dim + 1));
  for (int64_t i = 0; i < numRuns; ++i)
    visit((i * shape[dim] + example) * length, i * length, length);
}

static LogicalResult runExample(Evaluator &eval, VmapOp op, int64_t example) {
  Tensors arguments = eval.getAll(op.getInputs());
  for (auto [i, dim] : llvm::enumerate(op.getInDims())) {
    if (dim == kNoDim)
      continue;
    FailureOr<Tensor> slice = eval.allocate(op, op.getRegion().getArgument(i).getType());
    if (failed(slice))
      return failure();
    Tensor batch = std::exchange(arguments[i], *slice);
    forEachRun(batch, dim, example, [&](int64_t inBatch, int64_t inExample, int64_t count) {
      slice->copy(inExample, batch, inBatch, count);
    });
  }

  llvm::SaveAndRestore outerExamples(eval.randomExamples);
  if (op.getRandomness() == Randomness::Different)
    eval.randomExamples.push_back(example);
  FailureOr<Tensors> slices = eval.runRegion(op.getRegion(), arguments);
  if (failed(slices))
    return failure();

  for (auto [i, dim] : llvm::enumerate(op.getOutDims())) {
    Tensor batch = eval.get(op.getResult(i));
    const Tensor &slice = (*slices)[i];
    // A result that is not batched is the same for every example.
    if (dim == kNoDim) {
      batch.assign(slice);
      continue;
    }
    forEachRun(batch, dim, example, [&](int64_t inBatch, int64_t inExample, int64_t count) {
      batch.copy(inBatch, slice, inExample, count);
    });
  }
  return success();
}

static LogicalResult evaluate(Evaluator &eval, VmapOp op) {
  int64_t batchSize = 0;
  for (auto [input, dim] : llvm::zip_equal(op.getInputs(), op.getInDims()))
    if (dim != kNoDim)
      batchSize = eval.get(input).getShape()[dim];
  for (int64_t example = 0; example < batchSize; ++example)
    if (failed(runExample(eval, op, example)))
      return failure();
  return success();
}

static LogicalResult runExample(Evaluator &eval, BatchLoopOp op, int64_t example) {
  ArrayRef<int64_t> sizes = op.getSizes();
  Dims index;
  for (auto [size, stride] : llvm::zip_equal(sizes, computeStrides(sizes)))
    index.push_back(example / stride % size);
  for (auto [i, count] : llvm::zip(index, op.getCounts()))
    if (i >= eval.get(count).get<int64_t>(0))
      return success();

  Tensors arguments = eval.getAll(op.getInputs());
  for (auto [i, loops] : llvm::enumerate(op.getLoops().getAsRange<ArrayAttr>())) {
    if (loops.empty())
      continue;
    FailureOr<Tensor> slice = eval.allocate(op, op.getRegion().getArgument(i).getType());
    if (failed(slice))
      return failure();
    int64_t row = 0;
    for (IntegerAttr loop : loops.getAsRange<IntegerAttr>())
      row = row * sizes[loop.getInt()] + index[loop.getInt()];
    int64_t count = slice->getNumElements();
    slice->copy(0, arguments[i], row * count, count);
    arguments[i] = *slice;
  }

  FailureOr<Tensors> slices = eval.runRegion(op.getRegion(), arguments);
  if (failed(slices))
    return failure();
  for (auto [result, slice] : llvm::zip_equal(op.getOutputs(), *slices)) {
    int64_t count = slice.getNumElements();
    eval.get(result).copy(example * count, slice, 0, count);
  }
  return success();
}

static LogicalResult evaluate(Evaluator &eval, BatchLoopOp op) {
  for (int64_t example = 0, count = countElements(op.getSizes()); example < count; ++example)
    if (failed(runExample(eval, op, example)))
      return failure();
  return success();
}

static LogicalResult callFunction(Evaluator &eval, Operation *op, func::FuncOp callee) {
  FailureOr<Tensors> results = eval.runFunction(callee, eval.getAll(op->getOperands()));
  if (failed(results))
    return failure();
  eval.bind(op->getResults(), *results);
  return success();
}

static SmallVector<vmesh_tensor> describe(ArrayRef<Tensor> tensors) {
  SmallVector<vmesh_tensor> described;
  for (const Tensor &tensor : tensors)
    described.push_back({tensor.data(), tensor.getShape().data(),
                         static_cast<int32_t>(tensor.getNdim()),
                         static_cast<int32_t>(tensor.getElementType())});
  return described;
}

static LogicalResult callSymbol(Evaluator &eval, CustomCallOp op) {
  const auto &lookup = eval.options.lookupSymbol;
  vmesh_custom_call symbol = lookup ? lookup(op.getCallee()) : nullptr;
  if (!symbol) {
    InFlightDiagnostic diag = emitRunError(op)
                              << "cannot find the C symbol '" << op.getCallee() << "'";
    diag.attachNote() << "give @" << op.getCallee() << " a body, or load a library that defines it";
    return diag;
  }
  if (failed(eval.allocateResults(op)))
    return failure();
  SmallVector<vmesh_tensor> operands = describe(eval.getAll(op.getInputs()));
  SmallVector<vmesh_tensor> results = describe(eval.getAll(op.getOutputs()));
  if (const char *message =
          symbol(operands.data(), std::ssize(operands), results.data(), std::ssize(results)))
    return emitRunError(op) << "@" << op.getCallee() << " failed: " << Twine(message);
  return success();
}

static LogicalResult evaluateCustomCall(Evaluator &eval, CustomCallOp op) {
  auto callee = eval.symbols.lookupNearestSymbolFrom<func::FuncOp>(op, op.getCalleeAttr());
  if (!callee || callee.isDeclaration())
    return callSymbol(eval, op);
  // A black box cannot know that it is under a vmap.
  llvm::SaveAndRestore outerExamples(eval.randomExamples, SmallVector<int64_t>());
  return callFunction(eval, op, callee);
}

static LogicalResult evaluateCall(Evaluator &eval, func::CallOp op) {
  auto callee = eval.symbols.lookupNearestSymbolFrom<func::FuncOp>(op, op.getCalleeAttr());
  if (callee && !callee.isDeclaration())
    return callFunction(eval, op, callee);
  InFlightDiagnostic diag = emitRunError(op)
                            << "calls @" << op.getCallee() << ", which has no body";
  diag.attachNote() << "to call a C symbol, use 'vmesh.custom_call'";
  return diag;
}

static LogicalResult evaluateAsWritten(Evaluator &eval, FactoredSumOp op) {
  FailureOr<Tensors> results = eval.runRegion(op.getRegion(), eval.getAll(op.getInputs()));
  if (failed(results))
    return failure();
  eval.bind(op.getResults(), *results);
  return success();
}

void addMappingOps(OpTable &table) {
  table.addUnallocated<FactoredSumOp>(evaluateAsWritten);
  table.add<VmapOp>(evaluate);
  table.add<BatchLoopOp>(evaluate);
  table.addUnallocated<CustomCallOp>(evaluateCustomCall);
  table.addUnallocated<func::CallOp>(evaluateCall);
}

} // namespace vmesh::reference
