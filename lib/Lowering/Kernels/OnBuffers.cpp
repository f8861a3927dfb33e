//===- OnBuffers.cpp - Building the op that runs kernels on tensors -------===//

#include "OnBuffers.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

namespace vmesh {

View View::find(Value tensor, function_ref<bool(Value)> isStoredAnyway) {
  auto op = tensor.getDefiningOp<ViewOpInterface>();
  if (!op)
    return of(tensor);
  for (const View &inner : {find(op->getOperand(0), isStoredAnyway), of(op->getOperand(0))}) {
    std::optional<Layout> layout = op.getLayout(inner.layout);
    // It would be a waste to store all of a tensor for a slice of it.
    if (layout &&
        (getNumElements(inner.base) <= getNumElements(tensor) || isStoredAnyway(inner.base)))
      return {inner.base, *layout};
  }
  return of(tensor);
}

Layout View::forLoops(StringRef loops, StringRef letters) const {
  return {layout.offset, llvm::map_to_vector(loops, [&](char letter) -> int64_t {
            return letters.contains(letter) ? layout.strides[letters.find(letter)] : 0;
          })};
}

bool holdsBf16(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (getElementType(tensor).isBF16())
    return true;
  return getElementType(tensor).isF32() && isa_and_present<ViewOpInterface, CastOp>(op) &&
         holdsBf16(op->getOperand(0));
}

ValueRange runOnBuffers(Builder &b, ValueRange inputs, TypeRange results,
                        function_ref<void(ValueRange)> fill) {
  auto op = kernel::OnBuffersOp::create(b, results, inputs);
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&op.getRegion());
  for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
    body->addArgument(kernel::getBufferType(tensor.getType()), b.getLoc());
  fill(body->getArguments());
  return op.getResults();
}

void buildLoops(Builder &b, ArrayRef<int64_t> sizes, ValueRange buffers,
                function_ref<void(ValueRange, ValueRange)> fill) {
  auto op = kernel::LoopsOp::create(b, buffers, sizes, std::ssize(sizes));
  OpBuilder::InsertionGuard guard(b);
  SmallVector<Type> types(sizes.size(), b.getI64Type());
  llvm::append_range(types, buffers.getTypes());
  Block *body =
      b.createBlock(&op.getRegion(), {}, types, SmallVector<Location>(types.size(), b.getLoc()));
  fill(body->getArguments().take_front(sizes.size()),
       body->getArguments().drop_front(sizes.size()));
}

void fillWithZeros(Builder &b, Value buffer) {
  buildLoops(b, getNumElements(buffer), buffer, [&](ValueRange index, ValueRange own) {
    kernel::StoreOp::create(b, /*combiner=*/nullptr, scalar::real(b, getElementType(buffer), 0),
                            own[0], index[0], /*condition=*/nullptr);
  });
}

} // namespace vmesh
