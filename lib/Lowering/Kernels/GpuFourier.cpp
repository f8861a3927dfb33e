//===- GpuFourier.cpp - A Fourier transform as a call of cuFFT ------------===//

#include "Routine.h"
#include "Targets.h"
#include "vmesh/Dialect/VMesh/IR/ComplexOps.h"
#include "vmesh/Dialect/VMesh/IR/FourierOps.h"

namespace vmesh {

static Fit fitTransform(Operation *op) {
  constexpr int64_t kShortest = 16;
  int64_t length = cast<FftOp>(op).getLength();
  return length >= kShortest ? Fit::Better : length > 1 ? Fit::Possible : Fit::Impossible;
}

/// The library gets whole lines, one after another.
static void buildTransform(Operation *any, function_ref<bool(Value)>) {
  auto op = cast<FftOp>(any);
  Builder b(op.getLoc(), op);
  int64_t last = getNdim(op) - 1, length = op.getLength(), kept = getShape(op)[op.getDim()];
  int64_t lines = getNumElements(op) / kept;
  Expr x = Expr(b, op.getInput()).moveDim(op.getDim(), last);
  SmallVector<int64_t> shape(x.shape());
  x = x.pad(last, 0, length - shape[last]).reshape({lines, length});
  bool isHalved = !isComplex(x) && !op.getInverse() && kept <= length / 2 + 1;
  auto type =
      RankedTensorType::get({lines, isHalved ? length / 2 + 1 : length}, getElementType(op));
  if (!isComplex(x) && !isHalved)
    x = {b, ComplexOp::create(b, type, x, x.scalar(0))};
  auto define = [&](ArrayRef<Expr> own) -> Exprs {
    return {Expr(b, FftOp::create(b, type, own[0], int64_t{1}, length, op.getInverse()))};
  };
  Expr terms =
      callRoutine("fft", op.getInverse() ? 1.0 : 0.0,
                  countFlops({5, lines, length, llvm::Log2_64_Ceil(length)}), x, define)[0];
  shape[last] = kept;
  op.replaceAllUsesWith(Value(terms.slice(1, 0, kept).reshape(shape).moveDim(last, op.getDim())));
}

const TargetKernel kGpuFourier = {fitTransform, buildTransform};

} // namespace vmesh
