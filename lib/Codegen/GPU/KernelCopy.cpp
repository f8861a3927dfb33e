//===- KernelCopy.cpp - A new kernel from parts of another ----------------===//

#include "Lowering.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Transforms/RegionUtils.h"

namespace vmesh::cuda {

KernelCopy::KernelCopy(Device &device, ArrayRef<Loop> loops)
    : device(device), sizes(getSizes(loops)), b(device.host.getLoc(), device.host.getContext()),
      body(std::make_unique<Block>()) {
  b.setInsertionPointToEnd(body.get());
  for (const Loop &loop : loops) {
    Value index = body->addArgument(b.getI64Type(), b.getLoc());
    if (loop.index)
      copies.map(loop.index, index);
  }
}

void KernelCopy::fixAtZero(Value loop) { copies.map(loop, scalar::index(b, 0)); }

Value KernelCopy::capture(Value outer) {
  Value &inner = captured[outer];
  if (!inner)
    inner = body->addArgument(outer.getType(), outer.getLoc());
  return inner;
}

Value KernelCopy::copy(Value value) {
  auto captureIfNew = [&](Value used) {
    if (!copies.contains(used))
      copies.map(used, capture(getOuterValue(used)));
  };
  for (Operation *op : getSlice(value, [&](Value known) { return copies.contains(known); })) {
    llvm::for_each(op->getOperands(), captureIfNew);
    visitUsedValuesDefinedAbove(op->getRegions(),
                                [&](OpOperand *use) { captureIfNew(use->get()); });
    b.clone(*op, copies);
  }
  captureIfNew(value);
  return copies.lookup(value);
}

std::pair<kernel::LoopsOp, Value> KernelCopy::finish(Value value) {
  Type element = value.getType();
  if (element.isInteger(1))
    value = scalar::toStorage(b, value, element);
  Value buffer = device.allocate(value.getType(), countElements(sizes));
  Value position = scalar::linearize(b, body->getArguments().take_front(sizes.size()), sizes);
  kernel::StoreOp::create(b, /*combiner=*/nullptr, value, capture(buffer), position,
                          /*condition=*/nullptr);
  auto loops = kernel::LoopsOp::create(device.host, llvm::to_vector(captured.keys()), sizes,
                                       std::ssize(sizes));
  loops.getRegion().push_back(body.release());
  return {loops, buffer};
}

} // namespace vmesh::cuda
