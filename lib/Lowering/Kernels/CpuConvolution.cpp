//===- CpuConvolution.cpp - The gradient of a convolution's image, with no unfolded copy ===//
//
// It is a contraction whose rows are the taps and the channels, and whose columns are the output's
// places. Each sum is added to the padded image at the place that its tap reaches, so the result is
// the view that the forward reads.
//
//===----------------------------------------------------------------------===//

#include "OnBuffers.h"
#include "Targets.h"
#include "vmesh/Dialect/VMesh/IR/ConvolutionOps.h"

namespace vmesh {
namespace {

/// The letters of the three tensors with their last dims named too, and those of the kernel's
/// loops.
struct Loops {
  explicit Loops(ConvolutionInputGradOp op)
      : einsum(Einsum::parse(op.getEquation())), image(einsum.result) {
    auto isInOutput = [&](char letter) { return StringRef(einsum.lhs).contains(letter); };
    batch = filterLetters(image, isInOutput);
    channels = filterLetters(image, std::not_fn(isInOutput));
    depth = einsum.getSummed();
    places = einsum.append(op.getSliding().getNdim(), &Einsum::lhs, &Einsum::result);
    taps = einsum.append(op.getSliding().getNdim(), &Einsum::rhs, &Einsum::result);
    for (const std::string &group : {batch, taps + channels, places, depth}) {
      Einsum own{einsum.lhs, einsum.rhs, group};
      SmallVector<int64_t> shape =
          own.getResultShape(getShape(op.getOutput()), getShape(op.getWeight()));
      sizes.append(shape);
      counts.push_back(std::ssize(group));
      totals.push_back(countElements(shape));
    }
  }

  /// Neighbouring rows are channels, so that they do not wait for each other's stores.
  std::string getOrder() const { return batch + taps + channels + places + depth; }

  Einsum einsum;
  std::string image, batch, channels, depth, places, taps;
  SmallVector<int64_t> sizes, counts, totals;
};

} // namespace

static Fit fitInputGrad(Operation *any) {
  constexpr int64_t kLeastSide = 4;
  auto op = cast<ConvolutionInputGradOp>(any);
  if (!getElementType(op).isFloat())
    return Fit::Impossible;
  Loops loops(op);
  bool isMatmul = *llvm::min_element(llvm::drop_begin(loops.totals)) >= kLeastSide;
  return isMatmul && !op.getSliding().isPointwise() ? Fit::Better : Fit::Possible;
}

static void buildInputGrad(Operation *any, function_ref<bool(Value)> isStoredAnyway) {
  auto op = cast<ConvolutionInputGradOp>(any);
  Builder b(op.getLoc(), op);
  Loops loops(op);
  Sliding sliding = op.getSliding();
  int64_t first = std::ssize(loops.image);

  // With the depth last, the weight is packed by plain loads.
  const std::string &own = loops.einsum.rhs;
  std::string order =
      filterLetters(loops.getOrder(), [&](char c) { return StringRef(own).contains(c); });
  auto shape = llvm::map_to_vector(locateLetters(order, own),
                                   [&](int64_t dim) { return getShape(op.getWeight())[dim]; });
  View weight =
      View::of(Expr(b, op.getWeight()).widen().broadcast(shape, locateLetters(own, order)));
  View output = View::of(op.getOutput());

  SmallVector<int64_t> padded(getShape(op));
  for (auto [size, margin] : llvm::zip_equal(llvm::drop_begin(padded, first), sliding.padding))
    size += 2 * margin;
  View windows{nullptr, Layout::rowMajor(padded)};
  SmallVector<int64_t> &strides = windows.layout.strides;
  for (int64_t i : llvm::seq(sliding.getNdim())) {
    strides.push_back(sliding.window[i] == 1 ? 0 : strides[first + i] * sliding.dilations[i]);
    strides[first + i] *=
        getShape(op.getOutput()).take_back(sliding.getNdim())[i] == 1 ? 0 : sliding.strides[i];
  }
  ArrayAttr layouts = kernel::toAttribute(
      b.getContext(), {weight.forLoops(loops.getOrder(), order),
                       output.forLoops(loops.getOrder(), loops.einsum.lhs),
                       windows.forLoops(loops.getOrder(), loops.einsum.result)});

  Type type = RankedTensorType::get(padded, getElementType(op));
  Expr image(b, runOnBuffers(b, {weight.base, output.base}, type, [&](ValueRange buffers) {
                  fillWithZeros(b, buffers[2]);
                  kernel::ContractOp::create(b, buffers[0], buffers[1], ValueRange(), buffers[2],
                                             /*starts=*/nullptr, loops.sizes, loops.counts, layouts,
                                             /*accumulates=*/true, int64_t{0},
                                             llvm::all_of(op->getOperands(), holdsBf16))
                      .fillPlainRegions(getElementType(op));
                }).front());
  for (auto [i, margin] : llvm::enumerate(sliding.padding))
    image = image.pad(first + static_cast<int64_t>(i), -margin, -margin);
  op.replaceAllUsesWith(Value(image));
}

const TargetKernel kCpuConvolutionInputGrad = {fitInputGrad, buildInputGrad};

} // namespace vmesh
