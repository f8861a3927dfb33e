//===- BufferLowering.cpp - From ops on tensors to kernels on buffers -----===//

#include "BufferLowering.h"

#include "MatmulLayout.h"
#include "SplitComplex.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

namespace vmesh {

void BufferLowering::bind(Value tensor, Value buffer, bool isOwned) {
  lowered.map(tensor, buffer);
  if (isOwned)
    owners.insert(tensor);
}

Value BufferLowering::allocate(Type tensor) {
  return memref::AllocOp::create(b, kernel::getBufferType(tensor));
}

Value BufferLowering::define(Value tensor) {
  bind(tensor, allocate(tensor.getType()), /*isOwned=*/true);
  return lowered.lookup(tensor);
}

Value BufferLowering::findReusable(Operation *op) {
  if (Value destination = destinations.lookup(op->getResult(0)))
    return destination;
  for (Value input : plan.getOverwritable(op))
    if (owners.contains(input) && input.getType() == op->getResult(0).getType())
      return lowered.lookup(input);
  return nullptr;
}

void BufferLowering::copy(Value source, Value target, int64_t count, Value sourceStart,
                          Value targetStart) {
  if (count == 0)
    return;
  KernelBuilder kernel(b, plan, lowered, count);
  Builder &inner = kernel.getBuilder();
  auto from = [&](Value start) -> Value {
    Value index = kernel.getIndex()[0];
    return start ? arith::AddIOp::create(inner, kernel.capture(start), index) : index;
  };
  Value element = kernel::LoadOp::create(inner, getElementType(source), kernel.capture(source),
                                         from(sourceStart));
  kernel::StoreOp::create(inner, /*combiner=*/nullptr, element, kernel.capture(target),
                          from(targetStart), /*condition=*/nullptr);
  kernel.finish(/*parallelDims=*/1);
}

Value BufferLowering::loadScalar(Value buffer, Type element) {
  return scalar::fromStorage(
      b, kernel::LoadOp::create(b, getElementType(buffer), buffer, scalar::index(b, 0)), element);
}

Value BufferLowering::computeScalar(Type element, function_ref<Value(KernelBuilder &)> compute) {
  Value buffer = allocate(RankedTensorType::get({}, element));
  KernelBuilder kernel(b, plan, lowered, {});
  Value value = compute(kernel);
  kernel.store(value, element, buffer, scalar::index(kernel.getBuilder(), 0));
  kernel.finish(/*parallelDims=*/0);
  return loadScalar(buffer, element);
}

FailureOr<SmallVector<Value>> BufferLowering::lower(Block &block) {
  for (Operation &op : block.without_terminator()) {
    b.setLoc(op.getLoc());
    if (failed(lower(&op)))
      return failure();
  }
  return llvm::map_to_vector(block.getTerminator()->getOperands(),
                             [&](Value value) { return lowered.lookup(value); });
}

LogicalResult BufferLowering::lower(Operation *op) {
  if (isa<ElementalOpInterface>(op) && !plan.isStored(op->getResult(0)))
    return success();
  if (MatmulLayout::isDoneByProduct(op, plan.isForGpu()))
    return success();
  LogicalResult outcome = success();
  TypeSwitch<Operation *>(op)
      .Case([&](ReshapeOp op) { bind(op, lowered.lookup(op.getInput()), /*isOwned=*/false); })
      .Case([&](ContractOp op) { MatmulLayout::match(op) ? lowerMatmul(op) : lowerMap(op); })
      .Case([&](ConcatOp op) { lowerConcat(op); })
      .Case([&](PadOp op) { lowerPad(op); })
      .Case([&](ElementalOpInterface op) { lowerMap(op); })
      .Case([&](ScatterOp op) { lowerScatter(op); })
      .Case([&](CheckOp op) { plan.isForGpu() ? lowerCheckOnDevice(op) : lowerCheck(op); })
      .Case([&](ConstantOp op) { lowerConstant(op); })
      .Case([&](CustomCallOp op) { lowerCustomCall(op); })
      .Case([&](comm::CollectiveOpInterface op) { lowerCollective(op); })
      .Case([&](comm::SendOp op) { lowerMessage(op, op.getInput(), op.getPeer(), op.getTag()); })
      .Case([&](comm::RecvOp op) { lowerMessage(op, op.getResult(), op.getPeer(), op.getTag()); })
      .Case([&](comm::BarrierOp op) { lowerBarrier(op); })
      .Case([&](ScanOp op) { lowerScan(op); })
      .Case([&](SortByOp op) { lowerSort(op); })
      .Case([&](BatchLoopOp op) { outcome = lowerBatchLoop(op); })
      .Case([&](IfOp op) { outcome = lowerIf(op); })
      .Case([&](WhileOp op) { outcome = lowerWhile(op); })
      .Default([&](Operation *op) { outcome = op->emitOpError() << "has no kernel"; });
  return outcome;
}

void BufferLowering::lowerMap(Operation *op) {
  Value result = op->getResult(0), buffer = findReusable(op);
  if (!buffer)
    buffer = allocate(result.getType());
  if (getNumElements(result) > 0) {
    KernelBuilder kernel(b, plan, lowered, getShape(result));
    Value element = kernel.read(result, kernel.getIndex());
    kernel.store(element, getElementType(result), buffer,
                 scalar::linearize(kernel.getBuilder(), kernel.getIndex(), getShape(result)));
    kernel.finish(getNdim(result));
  }
  bind(result, buffer, /*isOwned=*/true);
}

void BufferLowering::writePiece(Value result, ArrayRef<int64_t> shape, int64_t dim, int64_t start,
                                function_ref<Value(KernelBuilder &)> compute) {
  if (countElements(shape) == 0)
    return;
  KernelBuilder kernel(b, plan, lowered, shape);
  Builder &inner = kernel.getBuilder();
  Value element = compute(kernel);
  SmallVector<Value> target(kernel.getIndex());
  target[dim] = inner.createOrFold<arith::AddIOp>(target[dim], scalar::index(inner, start));
  kernel.store(element, getElementType(result), lowered.lookup(result),
               scalar::linearize(inner, target, getShape(result)));
  kernel.finish(std::ssize(shape));
}

void BufferLowering::writePiece(Value result, Value input, int64_t dim, int64_t start) {
  writePiece(result, getShape(input), dim, start,
             [&](KernelBuilder &kernel) { return kernel.read(input, kernel.getIndex()); });
}

void BufferLowering::lowerConcat(ConcatOp op) {
  define(op);
  int64_t start = 0;
  for (Value input : op.getInputs()) {
    writePiece(op, input, op.getDim(), start);
    start += getShape(input)[op.getDim()];
  }
}

void BufferLowering::lowerPad(PadOp op) {
  define(op);
  writePiece(op, op.getInput(), op.getDim(), op.getLow());
  SmallVector<int64_t> margin(getShape(op));
  int64_t end = margin[op.getDim()] - op.getHigh();
  for (auto [start, size] : {std::pair(int64_t{0}, op.getLow()), std::pair(end, op.getHigh())}) {
    margin[op.getDim()] = size;
    writePiece(op, margin, op.getDim(), start, [&](KernelBuilder &kernel) {
      return scalar::constant(kernel.getBuilder(), getElementType(op),
                              op.getValue().value_or(b.getI64IntegerAttr(0)));
    });
  }
}

void BufferLowering::lowerMatmul(ContractOp op) {
  auto [lhs, rhs] = MatmulLayout::getOperands(op, plan.isForGpu());
  Value out = define(MatmulLayout::getResult(op, plan.isForGpu()));
  MatmulLayout::match(op)->emit(b, op, lowered.lookup(lhs), lowered.lookup(rhs), out);
}

void BufferLowering::lowerScatter(ScatterOp op) {
  Value table = lowered.lookup(op.getTable()), buffer = findReusable(op);
  if (!buffer)
    buffer = allocate(op.getType());
  if (buffer != table)
    copy(table, buffer, getNumElements(op));
  bind(op, buffer, /*isOwned=*/true);
  if (getNumElements(op) == 0 || getNumElements(op.getUpdates()) == 0)
    return;

  KernelBuilder kernel(b, plan, lowered, getShape(op.getUpdates()));
  Builder &inner = kernel.getBuilder();
  Type element = getElementType(op);
  auto [target, inRange] = op.emitTarget(kernel, kernel.getIndex());
  Value update = scalar::toStorage(inner, kernel.read(op.getUpdates(), kernel.getIndex()), element);
  CombinerAttr combiner = op.getCombinerAttr();
  // In memory a boolean is a byte, and a sum of them must not reach 2.
  if (element.isInteger(1) && op.getCombiner() == Combiner::Sum)
    combiner = CombinerAttr::get(b.getContext(), Combiner::Max);
  kernel::StoreOp::create(inner, combiner, update, kernel.capture(buffer),
                          scalar::linearize(inner, target, getShape(op)), inRange,
                          scalar::isUnsigned(element));
  // Along a dim that only the coordinates have, two updates may go to one place.
  int64_t parallelDims = 0;
  while (llvm::is_contained(op.getTableDims(), parallelDims))
    ++parallelDims;
  kernel.finish(parallelDims);
}

void BufferLowering::lowerCheck(CheckOp op) {
  ArrayRef<int64_t> shape = getShape(op.getCondition());
  Type i1 = b.getI1Type(), i64 = b.getI64Type();
  Value holds = computeScalar(i1, [&](KernelBuilder &kernel) {
    return kernel.reduce(Combiner::Min, i1, shape,
                         [&](ValueRange at) { return kernel.read(op.getCondition(), at); });
  });
  Value fails = arith::XOrIOp::create(b, holds, scalar::integer(b, i1, 1));
  auto branch = scf::IfOp::create(b, fails, /*withElseRegion=*/false);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(branch.thenYield());
  Value witness = computeScalar(i64, [&](KernelBuilder &kernel) {
    return kernel.reduce(Combiner::Max, i64, shape, [&](ValueRange at) -> Value {
      Value fine = kernel.read(op.getCondition(), at), value = kernel.read(op.getWitness(), at);
      Builder &inner = kernel.getBuilder();
      return arith::SelectOp::create(inner, fine, scalar::index(inner, INT64_MIN), value);
    });
  });
  kernel::FailOp::create(b, op.getMessage(), witness);
}

void BufferLowering::lowerCheckOnDevice(CheckOp op) {
  if (getNumElements(op.getCondition()) == 0)
    return;
  KernelBuilder kernel(b, plan, lowered, getShape(op.getCondition()));
  Value holds = kernel.read(op.getCondition(), kernel.getIndex());
  Value witness = kernel.read(op.getWitness(), kernel.getIndex());
  kernel::CheckOp::create(kernel.getBuilder(), holds, witness, op.getMessage());
  kernel.finish(getNdim(op.getCondition()));
}

void BufferLowering::lowerConstant(ConstantOp op) {
  MemRefType type = kernel::getBufferType(op.getType());
  Type stored = type.getElementType();
  auto value = cast<DenseElementsAttr>(op.getValue());
  if (stored.isInteger())
    value = value.mapValues(stored,
                            [&](const APInt &x) { return x.zext(type.getElementTypeBitWidth()); });
  value = value.reshape(RankedTensorType::get(type.getShape(), stored));

  OpBuilder detached(b.getContext());
  auto global = memref::GlobalOp::create(detached, b.getLoc(), "vmesh_constant",
                                         b.getStringAttr("private"), type, value,
                                         /*constant=*/true, /*alignment=*/nullptr);
  bind(op, memref::GetGlobalOp::create(b, type, symbols.insert(global).getValue()), false);
}

void BufferLowering::lowerCollective(comm::CollectiveOpInterface op) {
  auto [split, concat, combiner, root, shift] = op.getExchange();
  auto toAttr = [&](std::optional<int64_t> number) {
    return number ? b.getI64IntegerAttr(*number) : nullptr;
  };
  Value input = op->getOperand(0);
  kernel::CollectiveOp::create(b, lowered.lookup(input), define(op->getResult(0)),
                               cast<GroupOpInterface>(*op).getAxisSet(),
                               cast<RankedTensorType>(input.getType()),
                               combiner ? CombinerAttr::get(b.getContext(), *combiner) : nullptr,
                               toAttr(split), toAttr(concat), toAttr(root), toAttr(shift));
}

void BufferLowering::lowerCustomCall(CustomCallOp op) {
  SmallVector<Value> buffers;
  for (Value input : op.getInputs())
    buffers.push_back(lowered.lookup(input));
  for (Value result : op.getResults())
    buffers.push_back(define(result));
  kernel::CallOp::create(b, op.getCallee(), buffers, getCalleeType(op));
}

void BufferLowering::lowerMessage(GroupOpInterface op, Value message, Value peer, int64_t tag) {
  bool isSend = op->getNumResults() == 0;
  Value member = loadScalar(lowered.lookup(peer), b.getI64Type());
  kernel::MessageOp::create(b, isSend ? lowered.lookup(message) : define(message), member, isSend,
                            op.getAxisSet(), tag, cast<RankedTensorType>(message.getType()));
}

/// An all-reduce of nothing.
void BufferLowering::lowerBarrier(comm::BarrierOp op) {
  auto type = RankedTensorType::get({0}, b.getI8Type());
  Value nothing = allocate(type);
  kernel::CollectiveOp::create(b, nothing, nothing, op.getAxisSet(), type,
                               CombinerAttr::get(b.getContext(), Combiner::Sum), nullptr, nullptr,
                               nullptr, nullptr);
}

void BufferLowering::lowerScan(ScanOp op) {
  kernel::ScanOp::create(b, lowered.lookup(op.getInput()), define(op), op.getCombiner(),
                         op.getDim(), cast<RankedTensorType>(op.getType()));
}

void BufferLowering::lowerSort(SortByOp op) {
  Value keys = define(op.getSortedKeys()), labels = define(op.getSortedLabels());
  kernel::SortOp::create(b, lowered.lookup(op.getKeys()), lowered.lookup(op.getLabels()), keys,
                         labels, op.getDim(), getShape(op.getSortedKeys())[op.getDim()],
                         op.getDescending(), cast<RankedTensorType>(op.getKeys().getType()));
}

} // namespace vmesh
