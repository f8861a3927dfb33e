//===- Sliding.cpp - How a window slides over the last dims of a tensor ---===//

#include "vmesh/Dialect/VMesh/IR/Sliding.h"

#include "DimAttributes.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/WindowOps.h"

namespace vmesh {

static SmallVector<int64_t> orElse(Sliding::Given given, size_t count, int64_t value) {
  return given ? SmallVector<int64_t>(*given) : SmallVector<int64_t>(count, value);
}

Sliding::Sliding(ArrayRef<int64_t> sizes, Given givenStrides, Given givenPadding,
                 Given givenDilations)
    : window(sizes), strides(orElse(givenStrides, sizes.size(), 1)),
      padding(orElse(givenPadding, sizes.size(), 0)),
      dilations(orElse(givenDilations, sizes.size(), 1)) {}

bool Sliding::isPointwise() const {
  auto areAll = [](ArrayRef<int64_t> numbers, int64_t wanted) {
    return llvm::count(numbers, wanted) == std::ssize(numbers);
  };
  return areAll(window, 1) && areAll(strides, 1) && areAll(padding, 0);
}

std::optional<int64_t> Sliding::countAlong(size_t i, int64_t room) const {
  if (padding[i] < 0 || std::max({padding[i], strides[i], dilations[i]}) > kMaxElements)
    return std::nullopt;
  return countWindows(isKnown(room) ? room + 2 * padding[i] : room, window[i], strides[i],
                      dilations[i]);
}

void Sliding::inferSizes(Value image, Value output, SizeInference &sizes) const {
  for (auto [i, room] : llvm::enumerate(getShape(image).take_back(window.size())))
    if (std::optional<int64_t> windows = countAlong(i, room))
      sizes.give(output, vmesh::getNdim(output) - getNdim() + static_cast<int64_t>(i), *windows);
}

LogicalResult Sliding::verify(Operation *op, Value image, Value output) const {
  ArrayRef<int64_t> rooms = getShape(image), counts = getShape(output);
  size_t count = window.size();
  if (strides.size() != count || padding.size() != count || dilations.size() != count ||
      rooms.size() < count || counts.size() < count)
    return op->emitOpError() << "needs a stride, a padding and a dilation for each of the " << count
                             << " dims of its window";
  if (std::ssize(rooms) + getNdim() > kMaxNdim)
    return op->emitOpError() << "would have windows of a tensor rank over " << kMaxNdim;
  for (auto [i, room, size] : llvm::enumerate(rooms.take_back(count), counts.take_back(count))) {
    std::optional<int64_t> windows = countAlong(i, room);
    if (!windows)
      return op->emitOpError() << "needs strides and dilations from 1, padding from 0, and a "
                                  "window that fits in the padded input";
    if (!mayBeEqual(size, *windows))
      return op->emitOpError() << "gives " << *windows << " elements along dim "
                               << counts.size() - count + i << ", not " << size;
  }
  return success();
}

Expr Sliding::unfold(Expr x, Attribute fill) const {
  SmallVector<int64_t> dims = getLastDims(x.ndim(), getNdim());
  for (auto [dim, count] : llvm::zip_equal(dims, padding))
    x = x.pad(dim, count, count, fill);
  for (auto [i, dim] : llvm::enumerate(dims))
    x = x.unfold(dim, window[i], strides[i], dilations[i]);
  return x;
}

} // namespace vmesh
