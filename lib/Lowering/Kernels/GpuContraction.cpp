//===- GpuContraction.cpp - A contraction as a call of a GPU's library ----===//

#include "MatmulLayout.h"
#include "OnBuffers.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"

namespace vmesh {

/// The library rounds as it stores, so where the sum is only cast back to the operands' type, it
/// computes that cast's result.
static Value findRounded(ContractOp op) {
  auto rounding = op->hasOneUse() ? dyn_cast<CastOp>(*op->user_begin()) : nullptr;
  return rounding && getElementType(rounding) == getElementType(op.getLhs()) ? Value(rounding) : op;
}

static void buildMatmul(Operation *any, function_ref<bool(Value)>) {
  auto op = cast<ContractOp>(any);
  MatmulLayout layout = MatmulLayout::arrange(op);
  auto getStrides = [&](size_t side) {
    return View::of(layout.operands[side])
        .forLoops(layout.getLoops(), layout.letters[side])
        .strides;
  };
  Value result = findRounded(op);
  Builder b(op.getLoc(), op);
  result.replaceAllUsesWith(
      runOnBuffers(b, layout.operands, result.getType(), [&](ValueRange buffers) {
        kernel::MatmulOp::create(b, buffers[0], buffers[1], buffers[2], layout.sizes,
                                 layout.getCounts(), getStrides(0), getStrides(1));
      }).front());
}

/// cuBLASLt wants a real matrix on each side.
static Fit fitMatmul(Operation *op) {
  return MatmulLayout::fit(op) == Fit::Better ? Fit::Better : Fit::Impossible;
}

const TargetKernel kGpuContraction = {fitMatmul, buildMatmul};

} // namespace vmesh
