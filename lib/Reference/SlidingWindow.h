//===- SlidingWindow.h - The elements that each window of an image covers -===//

#pragma once

#include "LoopNest.h"
#include "Tensor.h"

namespace vmesh::reference {

/// A window that slides over an image, which is the last dims of a tensor.
struct SlidingWindow {
  ArrayRef<int64_t> image, window, output;
  /// Each has an entry for every dim, or none.
  ArrayRef<int64_t> strides, padding, dilations;

  static constexpr int64_t kInPadding = -1;

  /// The positions in the image of what the window covers, for one position of the output.
  Dims cover(int64_t inOutput) const {
    Shape outputStrides = computeStrides(output);
    Dims positions = {0};
    for (size_t dim = 0; dim < image.size(); ++dim) {
      auto entry = [&](ArrayRef<int64_t> list, int64_t absent) {
        return list.empty() ? absent : list[dim];
      };
      int64_t first =
          inOutput / outputStrides[dim] % output[dim] * entry(strides, 1) - entry(padding, 0);
      for (int64_t outer : std::exchange(positions, {}))
        for (int64_t tap = 0; tap < window[dim]; ++tap) {
          int64_t index = first + tap * entry(dilations, 1);
          bool inside = outer != kInPadding && index >= 0 && index < image[dim];
          positions.push_back(inside ? outer * image[dim] + index : kInPadding);
        }
    }
    return positions;
  }

  /// Element `position` of image number `plane` of `input`.
  template <typename T>
  T read(const Tensor &input, int64_t plane, int64_t position, T filler) const {
    return position == kInPadding ? filler : input.get<T>(plane * countElements(image) + position);
  }
};

} // namespace vmesh::reference
