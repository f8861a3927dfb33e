//===- KernelBuilder.cpp - Builds one fused kernel ------------------------===//

#include "vmesh/Lowering/Fusion/KernelBuilder.h"

#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

namespace vmesh {

static SmallVector<int64_t> dropUnitSizes(ArrayRef<int64_t> sizes) {
  return llvm::filter_to_vector(sizes, [](int64_t size) { return size != 1; });
}

KernelBuilder::KernelBuilder(Builder &host, const FusionPlan &plan, const IRMapping &lowered,
                             ArrayRef<int64_t> shape)
    : host(host), plan(plan), lowered(lowered), shape(shape), b(host.getLoc(), host.getContext()),
      body(std::make_unique<Block>()) {
  b.setInsertionPointToEnd(body.get());
  zero = scalar::index(b, 0);
  index = addLoops(body.get(), shape);
}

SmallVector<Value> KernelBuilder::addLoops(Block *block, ArrayRef<int64_t> sizes) {
  return llvm::map_to_vector(sizes, [&](int64_t size) {
    return size == 1 ? zero : block->addArgument(b.getI64Type(), b.getLoc());
  });
}

Value KernelBuilder::capture(Value outer) {
  Value &inner = captured[outer];
  if (!inner)
    inner = body->addArgument(outer.getType(), outer.getLoc());
  return inner;
}

void KernelBuilder::store(Value element, Type elementType, Value buffer, Value position) {
  kernel::StoreOp::create(b, /*combiner=*/nullptr, scalar::toStorage(b, element, elementType),
                          capture(buffer), position, /*condition=*/nullptr);
}

void KernelBuilder::finish(int64_t parallelDims) {
  auto loops =
      kernel::LoopsOp::create(host, llvm::to_vector(captured.keys()), dropUnitSizes(shape),
                              std::ssize(dropUnitSizes(ArrayRef(shape).take_front(parallelDims))));
  loops.getRegion().push_back(body.release());
}

bool KernelBuilder::isLoaded(Value tensor) const {
  return lowered.contains(tensor) && !plan.isSourceless(tensor);
}

Value KernelBuilder::read(Value tensor, ValueRange requested) {
  SmallVector<Value> at(requested);
  SmallVector<const void *> key = {tensor.getAsOpaquePointer()};
  Block *outermost = body.get();
  for (auto [i, size] : llvm::zip_equal(at, getShape(tensor))) {
    if (size == 1)
      i = zero;
    key.push_back(i.getAsOpaquePointer());
    if (depths.lookup(i.getParentBlock()) > depths.lookup(outermost))
      outermost = i.getParentBlock();
  }
  if (auto known = elements.find(key); known != elements.end())
    return known->second;

  // The element goes in the outermost block that has its index. A reduction is added to its block
  // only when it is complete, so the end of that block is still before it.
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(outermost);
  Value element = isLoaded(tensor) ? readFlat(tensor, scalar::linearize(b, at, getShape(tensor)))
                                   : compute(tensor, at);
  return elements[key] = element;
}

Value KernelBuilder::compute(Value tensor, ValueRange at) {
  Operation *op = tensor.getDefiningOp();
  Location user = b.getLoc();
  b.setLoc(op->getLoc());
  Value element;
  if (isa<RandomBitsOp>(op) && getElementType(tensor).isInteger(32) && !plan.isForGpu()) {
    Value key = read(op->getOperand(0), at), position = read(op->getOperand(1), at);
    element = kernel::RandomBitsOp::create(b, b.getI32Type(), key, position);
  } else {
    element = cast<ElementalOpInterface>(op).emitElement(*this, at);
  }
  b.setLoc(user);
  return element;
}

Value KernelBuilder::readFlat(Value tensor, Value position) {
  if (!isLoaded(tensor))
    return read(tensor, scalar::delinearize(b, position, getShape(tensor)));
  Type element = getElementType(tensor);
  Value stored = kernel::LoadOp::create(b, scalar::getStorageType(element),
                                        capture(lowered.lookup(tensor)), position);
  return scalar::fromStorage(b, stored, element);
}

Value KernelBuilder::reduce(Combiner combiner, Type elementType, ArrayRef<int64_t> sizes,
                            function_ref<Value(ValueRange)> emit) {
  if (countElements(sizes) == 0)
    return scalar::constant(b, elementType,
                            combiner == Combiner::Sum ? b.getI64IntegerAttr(0)
                                                      : scalar::getIdentity(combiner, elementType));
  auto block = std::make_unique<Block>();
  SmallVector<Value> at = addLoops(block.get(), sizes);
  if (block->args_empty())
    return emit(at);

  int depth = depths.lookup(b.getInsertionBlock()) + 1;
  depths[block.get()] = depth;
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(block.get());
    kernel::YieldOp::create(b, emit(at));
  }
  auto op = kernel::ReduceOp::create(b, scalar::getComputeType(elementType), combiner,
                                     dropUnitSizes(sizes), scalar::isUnsigned(elementType));
  op.getRegion().push_back(block.release());
  return op;
}

Value KernelBuilder::getSeed() {
  if (!seed)
    seed = kernel::SeedOp::create(host, host.getI64Type());
  return capture(seed);
}

Value KernelBuilder::getRank(AxisSet axes) {
  Value &rank = ranks[axes];
  if (!rank)
    rank = kernel::RankOp::create(host, host.getI64Type(), axes);
  return capture(rank);
}

} // namespace vmesh
