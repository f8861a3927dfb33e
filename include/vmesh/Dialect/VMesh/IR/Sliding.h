//===- Sliding.h - How a window slides over the last dims of a tensor -----===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

namespace vmesh {

/// Along each dim, element `t` of window `p` is element `p * stride + t * dilation - padding`.
struct Sliding {
  using Given = std::optional<ArrayRef<int64_t>>;
  SmallVector<int64_t> window, strides, padding, dilations;

  Sliding(ArrayRef<int64_t> sizes, Given givenStrides, Given givenPadding, Given givenDilations);

  int64_t getNdim() const { return std::ssize(window); }
  /// Whether each window is just the element in its place.
  bool isPointwise() const;
  /// The windows along the `i`th of their dims, which has `room` elements.
  std::optional<int64_t> countAlong(size_t i, int64_t room) const;
  /// `output` has an element for each window of `image`.
  void inferSizes(Value image, Value output, SizeInference &sizes) const;
  LogicalResult verify(Operation *op, Value image, Value output) const;
  /// Appends the window's dims to those of `x`.
  Expr unfold(Expr x, Attribute fill) const;
};

} // namespace vmesh
