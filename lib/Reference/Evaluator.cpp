//===- Evaluator.cpp - Running functions, regions and ops -----------------===//

#include "Evaluator.h"
#include "vmesh/Dialect/VMesh/IR/ControlOps.h"

#include "llvm/Support/SaveAndRestore.h"

namespace vmesh::reference {

/// Calls and regions run on the C++ stack, which must not overflow.
constexpr int64_t kMaxDepth = 1024;

static OpTable buildOpTable() {
  OpTable table;
  addAttentionOps(table);
  addControlOps(table);
  addConvolutionOps(table);
  addElementwiseOps(table);
  addFactoryOps(table);
  addFourierOps(table);
  addIndexingOps(table);
  addLocalOps(table);
  addMappingOps(table);
  addMatrixOps(table);
  addNormalizationOps(table);
  addOrderingOps(table);
  addPoolingOps(table);
  addRaggedOps(table);
  addRandomOps(table);
  addReductionOps(table);
  addShapeOps(table);
  addWindowOps(table);
  return table;
}

Evaluator::Evaluator(const Evaluator &outer, Member &member)
    : options(outer.options), randomExamples(outer.randomExamples), member(&member),
      liveBytes(outer.liveBytes), values(outer.values), depth(outer.depth) {}

Tensors Evaluator::getAll(ValueRange range) const {
  Tensors tensors;
  for (Value value : range)
    tensors.push_back(get(value));
  return tensors;
}

void Evaluator::bind(ValueRange range, ArrayRef<Tensor> tensors) {
  for (auto [value, tensor] : llvm::zip_equal(range, tensors))
    values[value] = tensor;
}

FailureOr<Tensor> Evaluator::allocate(Operation *op, ArrayType type) {
  auto refuse = [&](const Error &error) {
    return emitRunError(op) << "cannot allocate a tensor<" << type.str() << ">: " << error.message;
  };
  // The system grants each of many large tensors, and kills the process when they are filled.
  int64_t bytes = type.getByteSize();
  if (Status fits = checkFitsInMemory(static_cast<double>(*liveBytes + bytes)); !fits)
    return refuse(fits.getError());
  Result<Array> array = Array::allocate(type);
  if (!array)
    return refuse(array.getError());

  *liveBytes += bytes;
  auto release = [live = liveBytes, bytes](const Array *released) {
    *live -= bytes;
    delete released;
  };
  return Tensor(std::shared_ptr<const Array>(new Array(std::move(*array)), release));
}

FailureOr<Tensor> Evaluator::allocate(Operation *op, Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  std::optional<ElementType> element;
  if (shaped && shaped.hasStaticShape())
    element = toElementType(shaped.getElementType());
  if (!element)
    return emitRunError(op) << "has a value of type " << type
                            << ", but the reference interpreter needs a tensor with a static "
                               "shape and a supported element type";
  return allocate(op, ArrayType{*element, shaped.getShape().vec()});
}

LogicalResult Evaluator::allocateResults(Operation *op) {
  for (Value result : op->getResults()) {
    FailureOr<Tensor> tensor = allocate(op, result.getType());
    if (failed(tensor))
      return failure();
    values[result] = *tensor;
  }
  return success();
}

LogicalResult Evaluator::runOp(Operation *op) {
  static const OpTable table = buildOpTable();
  const OpTable::Handler *handler = table.find(op);
  if (!handler)
    return emitRunError(op) << "is not an op that the reference interpreter can run";
  return (*handler)(*this, op);
}

void Evaluator::findLastUses(Block &block) {
  DenseSet<Value> seen;
  for (Operation &op : llvm::reverse(block)) {
    auto use = [&](Value value) {
      if (value.getParentBlock() == &block && seen.insert(value).second)
        lastUses[&op].push_back(value);
    };
    llvm::for_each(op.getResults(), use);
    op.walk([&](Operation *user) { llvm::for_each(user->getOperands(), use); });
  }
}

FailureOr<Tensors> Evaluator::runRegion(Region &region, ArrayRef<Tensor> arguments) {
  Operation *owner = region.getParentOp();
  llvm::SaveAndRestore deeper(depth, depth + 1);
  if (depth > kMaxDepth)
    return emitRunError(owner) << "is nested in more than " << kMaxDepth
                               << " calls and regions, the limit of the reference interpreter";
  if (!region.hasOneBlock())
    return emitRunError(owner) << "must have a body of one block to be run";

  Block &block = region.front();
  if (analysedBlocks.insert(&block).second)
    findLastUses(block);
  bind(block.getArguments(), arguments);
  Tensors yielded;
  for (Operation &op : block) {
    if (isa<func::ReturnOp, YieldOp>(op))
      yielded = getAll(op.getOperands());
    else if (failed(runOp(&op)))
      return failure();
    if (auto dead = lastUses.find(&op); dead != lastUses.end())
      for (Value value : dead->second)
        values.erase(value);
  }
  return yielded;
}

FailureOr<Tensors> Evaluator::runFunction(func::FuncOp function, ArrayRef<Tensor> arguments) {
  if (function->hasAttr(kPerRankAttr)) {
    InFlightDiagnostic diag = emitError(function.getLoc())
                              << "@" << function.getName()
                              << " is one rank's program, and the reference interpreter runs the "
                                 "global program";
    diag.attachNote() << "pass the module from before partitioning";
    return diag;
  }
  llvm::SaveAndRestore frame(values, DenseMap<Value, Tensor>());
  return runRegion(function.getBody(), arguments);
}

FailureOr<std::vector<Array>> run(func::FuncOp entry, ArrayRef<Array> arguments,
                                  const Options &options) {
  // The arguments are borrowed: no op writes to an operand, not even to a donated one.
  Tensors inputs;
  for (const Array &argument : arguments)
    inputs.emplace_back(std::shared_ptr<const Array>(&argument, [](const Array *) {}));

  Evaluator eval(options);
  FailureOr<Tensors> outputs = eval.runFunction(entry, inputs);
  if (failed(outputs))
    return failure();

  // Results are copied, because one may be an argument, or the same tensor as another.
  std::vector<Array> results;
  for (Tensor &output : *outputs) {
    Result<Array> result = Array::allocate(output.getType());
    if (!result)
      return emitError(entry.getLoc()) << "cannot allocate a result of @" << entry.getName() << ": "
                                       << result.getError().message;
    std::memcpy(result->data(), output.data(), output.getType().getByteSize());
    results.push_back(std::move(*result));
    output = Tensor();
  }
  return results;
}

} // namespace vmesh::reference
