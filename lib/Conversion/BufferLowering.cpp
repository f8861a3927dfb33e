//===- BufferLowering.cpp - From ops on tensors to kernels on buffers -----===//

#include "BufferLowering.h"

#include "MatmulLayout.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

namespace vmesh {

static int64_t getNumElements(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getNumElements();
}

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
  Value reusable;
  for (Value input : plan.getOverwritable(op)) {
    Value buffer = lowered.lookupOrNull(input);
    // A donated argument is the better choice, since it can become a result.
    if (owners.contains(input) && input.getType() == op->getResult(0).getType() &&
        (!reusable || isa<BlockArgument>(buffer)))
      reusable = buffer;
  }
  return reusable;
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
  if (isa<ElementalOpInterface, tensor::FromElementsOp>(op) && !plan.isStored(op->getResult(0)))
    return success();
  LogicalResult outcome = success();
  TypeSwitch<Operation *>(op)
      .Case([&](ReshapeOp op) { bind(op, lowered.lookup(op.getInput()), /*isOwned=*/false); })
      .Case([&](ContractOp op) { MatmulLayout::match(op) ? lowerMatmul(op) : lowerMap(op); })
      .Case<ElementalOpInterface, tensor::FromElementsOp>([&](auto op) { lowerMap(op); })
      .Case([&](ScatterOp op) { lowerScatter(op); })
      .Case([&](CheckOp op) { lowerCheck(op); })
      .Case([&](ConstantOp op) { lowerConstant(op); })
      .Case([&](CustomCallOp op) { lowerCustomCall(op); })
      .Case([&](comm::CollectiveOpInterface op) { lowerCollective(op); })
      .Case([&](BatchLoopOp op) { outcome = lowerBatchLoop(op); })
      .Default([&](Operation *op) { outcome = lowerScalarOp(op); });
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

void BufferLowering::lowerMatmul(ContractOp op) {
  MatmulLayout::match(op)->emit(b, op, lowered.lookup(op.getLhs()), lowered.lookup(op.getRhs()),
                                define(op));
}

void BufferLowering::lowerScatter(ScatterOp op) {
  Value buffer = findReusable(op);
  if (buffer)
    bind(op, buffer, /*isOwned=*/true);
  else
    copy(lowered.lookup(op.getTable()), buffer = define(op), getNumElements(op));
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
  auto [split, concat, combiner] = op.getExchange();
  auto dimAttr = [&](std::optional<int64_t> dim) {
    return dim ? b.getI64IntegerAttr(*dim) : nullptr;
  };
  Value input = op->getOperand(0);
  kernel::CollectiveOp::create(b, lowered.lookup(input), define(op->getResult(0)),
                               cast<comm::GroupOpInterface>(*op).getAxisSet(),
                               cast<RankedTensorType>(input.getType()),
                               combiner ? CombinerAttr::get(b.getContext(), *combiner) : nullptr,
                               dimAttr(split), dimAttr(concat));
}

void BufferLowering::lowerCustomCall(CustomCallOp op) {
  SmallVector<Value> buffers;
  for (Value input : op.getInputs())
    buffers.push_back(lowered.lookup(input));
  for (Value result : op.getResults())
    buffers.push_back(define(result));
  kernel::CallOp::create(b, op.getCallee(), buffers,
                         b.getFunctionType(op->getOperandTypes(), op.getResultTypes()));
}

LogicalResult BufferLowering::lowerBatchLoop(BatchLoopOp op) {
  SmallVector<Value> outputs, index;
  for (Value result : op.getResults())
    outputs.push_back(define(result));
  OpBuilder::InsertionGuard guard(b);
  for (auto [position, size] : llvm::enumerate(op.getSizes())) {
    Value count = scalar::index(b, size);
    if (!op.getCounts().empty())
      count = arith::MinSIOp::create(
          b, count, loadScalar(lowered.lookup(op.getCounts()[position]), b.getI64Type()));
    auto loop = scf::ForOp::create(b, scalar::index(b, 0), count, scalar::index(b, 1));
    b.setInsertionPointToStart(loop.getBody());
    index.push_back(loop.getInductionVar());
  }
  auto getStart = [&](ArrayRef<int64_t> loops, int64_t exampleElements) -> Value {
    auto at = llvm::map_to_vector(loops, [&](int64_t loop) { return index[loop]; });
    auto sizes = llvm::map_to_vector(loops, [&](int64_t loop) { return op.getSizes()[loop]; });
    return arith::MulIOp::create(b, scalar::linearize(b, at, sizes),
                                 scalar::index(b, exampleElements));
  };

  for (auto [number, input, example] :
       llvm::enumerate(op.getInputs(), op.getBody()->getArguments())) {
    Value whole = lowered.lookup(input);
    int64_t count = getNumElements(example);
    if (SmallVector<int64_t> loops = op.getLoopsOf(number); !loops.empty())
      copy(whole, define(example), count, getStart(loops, count));
    else
      bind(example, whole, /*isOwned=*/false);
  }
  FailureOr<SmallVector<Value>> results = lower(*op.getBody());
  if (failed(results))
    return failure();
  auto allLoops = llvm::to_vector(llvm::seq(std::ssize(index)));
  for (auto [example, output] : llvm::zip_equal(*results, outputs))
    copy(example, output, getNumElements(example), {}, getStart(allLoops, getNumElements(example)));
  return success();
}

LogicalResult BufferLowering::lowerScalarOp(Operation *op) {
  auto asIndex = [&](Value number) {
    lowered.map(op->getResult(0), arith::IndexCastOp::create(b, b.getIndexType(), number));
    return success();
  };
  if (isa<comm::RankOp>(op))
    return asIndex(
        kernel::RankOp::create(b, b.getI64Type(), cast<comm::GroupOpInterface>(op).getAxisSet()));
  if (isa<comm::SizeOp>(op))
    return asIndex(scalar::index(b, cast<comm::GroupOpInterface>(op).getGroupSize()));
  if (isa<arith::ArithDialect>(op->getDialect()) &&
      llvm::none_of(op->getResultTypes(), llvm::IsaPred<ShapedType>)) {
    b.clone(*op, lowered);
    return success();
  }
  return op->emitOpError() << "cannot stand in one rank's program";
}

} // namespace vmesh
