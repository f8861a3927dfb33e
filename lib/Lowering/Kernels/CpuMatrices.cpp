//===- CpuMatrices.cpp - Factorisations and triangular solves, which read views in place ===//

#include "OnBuffers.h"
#include "Targets.h"

namespace vmesh {

static Fit fitMatrices(Operation *op) {
  int64_t rows = getShape(op->getOperand(0)).take_back(2)[0];
  return rows <= kernel::MatricesOp::kMostRows ? Fit::Better : Fit::Impossible;
}

/// With one stride for the whole batch, if its dims allow that.
static std::optional<Layout> mergeBatch(const Layout &layout, ArrayRef<int64_t> shape) {
  int64_t stride = 0, span = 1;
  for (size_t dim : llvm::reverse(llvm::seq(shape.size() - 2))) {
    if (span == 1)
      stride = layout.strides[dim];
    else if (shape[dim] != 1 && layout.strides[dim] != stride * span)
      return std::nullopt;
    span *= shape[dim];
  }
  return Layout{layout.offset, {stride, layout.strides.end()[-2], layout.strides.back()}};
}

static void buildMatrices(Operation *op, function_ref<bool(Value)> isStoredAnyway) {
  Builder b(op->getLoc(), op);
  SmallVector<Value> inputs;
  SmallVector<Layout> layouts;
  for (Value operand : llvm::reverse(op->getOperands())) {
    for (const View &view : {View::find(operand, isStoredAnyway), View::of(operand)}) {
      if (std::optional<Layout> layout = mergeBatch(view.layout, getShape(operand))) {
        inputs.push_back(view.base);
        layouts.push_back(*layout);
        break;
      }
    }
  }
  ArrayRef<int64_t> shape = getShape(op->getOperands().back());
  std::array sizes = {countElements(shape.drop_back(2)), shape.end()[-2], shape.back()};
  op->replaceAllUsesWith(runOnBuffers(b, inputs, op->getResultTypes(), [&](ValueRange buffers) {
    kernel::MatricesOp::create(b, op->getName().stripDialect(), buffers.take_front(inputs.size()),
                               buffers.drop_front(inputs.size()), sizes,
                               kernel::toAttribute(b.getContext(), layouts), op->hasAttr("upper"),
                               op->hasAttr("unit"));
  }));
}

const TargetKernel kCpuMatrices = {fitMatrices, buildMatrices};

} // namespace vmesh
