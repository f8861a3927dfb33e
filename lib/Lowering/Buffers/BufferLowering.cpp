//===- BufferLowering.cpp - From ops on tensors to kernels on buffers -----===//

#include "BufferLowering.h"

#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace vmesh {

void BufferLowering::bind(Value tensor, Value buffer, bool isOwned) {
  lowered.map(tensor, buffer);
  if (isOwned)
    owners.insert(tensor);
}

Value BufferLowering::allocate(Type tensor) {
  auto buffer = memref::AllocOp::create(b, kernel::getBufferType(tensor));
  note::add(buffer, note::kTensor, TypeAttr::get(tensor));
  return buffer;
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

void BufferLowering::addKernel(ArrayRef<int64_t> shape, int64_t parallelDims,
                               function_ref<void(KernelBuilder &)> fill) {
  if (countElements(shape) == 0)
    return;
  KernelBuilder kernel(b, plan, lowered, shape);
  fill(kernel);
  kernel.finish(parallelDims);
}

LogicalResult BufferLowering::lower(Operation *op) {
  if (auto kernel = dyn_cast<KernelOpInterface>(op))
    return kernel.lower(*this);
  if (!isa<ElementalOpInterface>(op))
    return op->emitOpError() << "has no kernel";
  if (!plan.isStored(op->getResult(0)))
    return success();
  if (FusionPlan::sharesBuffer(op))
    bind(op->getResult(0), lowered.lookup(op->getOperand(0)), /*isOwned=*/false);
  else
    lowerMap(op);
  return success();
}

void BufferLowering::lowerMap(Operation *op) {
  Value result = op->getResult(0), buffer = findReusable(op);
  if (!buffer)
    buffer = allocate(result.getType());
  addKernel(getShape(result), getNdim(result), [&](KernelBuilder &kernel) {
    Value element = kernel.read(result, kernel.getIndex());
    kernel.store(element, getElementType(result), buffer,
                 scalar::linearize(kernel.getBuilder(), kernel.getIndex(), getShape(result)));
  });
  bind(result, buffer, /*isOwned=*/true);
}

} // namespace vmesh
