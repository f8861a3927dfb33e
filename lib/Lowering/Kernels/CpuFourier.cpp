//===- CpuFourier.cpp - A Fourier transform, with a line in each lane -----===//

#include "OnBuffers.h"
#include "Targets.h"
#include "vmesh/Dialect/VMesh/IR/FourierOps.h"

namespace vmesh {

static Fit fitFourier(Operation *any) {
  // The decomposition makes many short lines of a few long ones, and those fill the lanes.
  constexpr int64_t kLongLine = 1024, kEnoughLines = 4;
  auto op = cast<FftOp>(any);
  if (!kernel::FftOp::takes(op.getLength(), !isComplex(op.getInput())))
    return Fit::Impossible;
  int64_t lines = getNumElements(op) / getShape(op)[op.getDim()];
  return lines >= kEnoughLines || op.getLength() <= kLongLine ? Fit::Better : Fit::Possible;
}

static void buildFourier(Operation *any, function_ref<bool(Value)>) {
  auto op = cast<FftOp>(any);
  Builder b(op.getLoc(), op);
  ArrayRef<int64_t> shape = getShape(op.getInput());
  int64_t dim = op.getDim();
  std::array sizes = {countElements(shape.take_front(dim)), shape[dim],
                      countElements(shape.drop_front(dim + 1))};
  op->replaceAllUsesWith(runOnBuffers(b, op.getInput(), op.getType(), [&](ValueRange buffers) {
    kernel::FftOp::create(b, buffers[0], buffers[1], sizes, op.getLength(), getShape(op)[dim],
                          !isComplex(op.getInput()), op.getInverse());
  }));
}

const TargetKernel kCpuFourier = {fitFourier, buildFourier};

} // namespace vmesh
