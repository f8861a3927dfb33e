//===- FoldWindows.cpp - The transpose of a convolution, in simpler ops ---===//
//
// The channels are summed first, for each tap, and then the taps that land on a place. One product
// with windows would multiply by the zeros around the output, or by those that fill the window up
// to whole strides, and so make NaN of an infinity that is out of reach. Only windows move elements
// along the image, so a dim of it stays split.
//
//===----------------------------------------------------------------------===//

#include "FoldWindows.h"
#include "DimAttributes.h"
#include "vmesh/Dialect/VMesh/IR/ContractionOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"

namespace vmesh {
namespace {

/// The places of an image along one dim, each with the outputs whose windows reach it. A place is a
/// number of whole strides and a rest, its phase. The places of one stride read the same `count`
/// outputs, and the phase says with which taps.
struct Landing {
  Landing(const Sliding &sliding, size_t i, int64_t outputs, int64_t length)
      : size(sliding.window[i]), stride(sliding.strides[i]), padding(sliding.padding[i]),
        dilation(sliding.dilations[i]), outputs(outputs), length(length),
        gap(stride == 1 ? dilation : 1),
        count(stride == 1 ? size : llvm::divideCeilSigned((size - 1) * dilation + 1, stride)),
        before((count - 1) * gap - padding / stride),
        after((padding + length - 1) / stride + 1 - outputs) {}

  /// For each output that is read and each phase. One that is not there is out of range.
  Expr getTaps(Builder &b) const {
    Expr offset =
        (-Expr::iota(b, {count, stride}, 0) + (count - 1)) * stride + Expr::arange(b, stride);
    int64_t spacing = dilation / gap;
    return spacing == 1 ? offset
                        : select((offset / spacing * spacing).equals(offset), offset / spacing, -1);
  }

  /// Zero where the output or the tap is not there.
  Expr mask(Expr terms, int64_t dim, int64_t windowDim, int64_t phaseDim) const {
    Builder &b = terms.getBuilder();
    auto keepWithin = [&](Expr index, int64_t limit, ArrayRef<int64_t> dims) {
      terms = select(((index >= 0) & (index < limit)).broadcast(terms.shape(), dims), terms, 0);
    };
    if (before > 0 || after > 0)
      keepWithin(Expr::iota(b, {terms.shape()[dim], count}, 0) - before +
                     Expr::arange(b, count) * gap,
                 outputs, {dim, windowDim});
    if (count * stride != size)
      keepWithin(getTaps(b), size, {windowDim, phaseDim});
    return terms;
  }

  /// Merges a later dim of phases into `dim`, and cuts the padding off.
  Expr interleave(Expr x, int64_t dim, int64_t phaseDim) const {
    x = x.moveDim(phaseDim, dim + 1);
    SmallVector<int64_t> shape(x.shape());
    shape[dim] *= stride;
    shape.erase(shape.begin() + dim + 1);
    return x.reshape(shape).slice(dim, padding % stride, length);
  }

  int64_t size, stride, padding, dilation, outputs, length;
  int64_t gap, count;
  /// How many outputs the places read before the first, and after the last.
  int64_t before, after;
};

} // namespace

/// Reads the dims of `x` from `first` on, which are taps, at each landing's. The result has its
/// other dims, then the outputs that are read, and last the phases. `sharesWindows` says that the
/// last dims of `x` are those outputs already.
static Expr pickTaps(Expr x, int64_t first, ArrayRef<Landing> landings, bool sharesWindows) {
  Builder &b = x.getBuilder();
  int64_t count = std::ssize(landings);
  SmallVector<int64_t> shape(x.shape()), picks,
      tableDims = llvm::to_vector(llvm::seq(x.ndim() - count));
  shape.erase(shape.begin() + first, shape.begin() + first + count);
  tableDims.insert(tableDims.begin() + first, count, kNoDim);
  for (int64_t Landing::*size : {&Landing::count, &Landing::stride})
    for (const Landing &landing : landings)
      picks.push_back(landing.*size);
  llvm::append_range(shape, ArrayRef(picks).drop_front(sharesWindows ? count : 0));
  auto taps = llvm::map_to_vector(llvm::seq(count), [&](int64_t i) -> Value {
    return landings[i].getTaps(b).broadcast(picks, {i, count + i});
  });
  return {b, GatherOp::create(b, RankedTensorType::get(shape, x.element()), x, taps, tableDims,
                              getLastDims(std::ssize(shape), 2 * count), /*unchecked=*/true)};
}

/// With so few channels to sum over, a product is no matrix product, and fuses with its windows.
static bool hasFewChannels(const Einsum &einsum, Expr output) {
  constexpr int64_t kFew = 4;
  int64_t channels = 1;
  for (char letter : einsum.getSummed())
    channels *= output.shape()[einsum.lhs.find(letter)];
  return channels < kFew;
}

Expr foldWindows(Einsum einsum, const Sliding &sliding, Expr output, Expr weight,
                 ArrayRef<int64_t> shape) {
  int64_t count = sliding.getNdim(), first = std::ssize(einsum.result);
  int64_t firstOutput = std::ssize(einsum.lhs), firstTap = std::ssize(einsum.rhs);
  if (countElements(shape) == 0)
    return output.widen().scalar(0).broadcastTo(shape);
  if (sliding.isPointwise()) {
    einsum.append(count, &Einsum::lhs, &Einsum::result);
    return contract(einsum, output, weight.reshape(weight.shape().drop_back(count)));
  }

  SmallVector<Landing> landings;
  for (int64_t i : llvm::seq(count)) {
    const Landing &landing =
        landings.emplace_back(sliding, i, output.shape()[firstOutput + i], shape[first + i]);
    output = output.pad(firstOutput + i, landing.before, landing.after);
  }
  auto unfold = [&](Expr x, int64_t dim) {
    for (const Landing &landing : landings)
      x = x.unfold(dim++, landing.count, 1, landing.gap);
    return x;
  };
  // Both ways give the leading dims, the places, the outputs that are read, and the phases.
  Expr terms = output;
  if (hasFewChannels(einsum, output)) {
    einsum.append(count, &Einsum::lhs, &Einsum::result);
    einsum.rhs += einsum.append(count, &Einsum::lhs, &Einsum::result);
    einsum.append(count, &Einsum::rhs, &Einsum::result);
    terms = contract(einsum, unfold(output, firstOutput),
                     pickTaps(weight, firstTap, landings, /*sharesWindows=*/false));
  } else {
    einsum.append(count, &Einsum::rhs, &Einsum::result);
    einsum.append(count, &Einsum::lhs, &Einsum::result);
    terms = pickTaps(unfold(contract(einsum, output, weight), first + count), first, landings,
                     /*sharesWindows=*/true);
  }
  for (auto [i, landing] : llvm::enumerate(landings)) {
    int64_t dim = first + static_cast<int64_t>(i);
    terms = landing.mask(terms, dim, dim + count, dim + 2 * count);
  }
  Expr image = terms.reduce(Combiner::Sum, getLastDims(first + 2 * count, count));
  for (auto [i, landing] : llvm::enumerate(landings))
    image = landing.interleave(image, first + static_cast<int64_t>(i), first + count);
  return image;
}

} // namespace vmesh
