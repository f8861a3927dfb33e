//===- LoopNest.h - Walking several tensors in step -----------------------===//
//
// Most ops are a nest of loops in which each dim of each tensor follows one loop. A tensor's
// strides say how far its position moves with each loop.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Tensor.h"
#include "vmesh/Dialect/VMesh/IR/VMeshTypes.h"

#include "llvm/ADT/StringExtras.h"

#include <array>

namespace vmesh::reference {

using Dims = SmallVector<int64_t, 8>;

/// `first, first + 1, ...`
inline Dims countFrom(size_t first, size_t count) {
  return llvm::to_vector<8>(llvm::seq<int64_t>(first, first + count));
}

/// The strides of a tensor whose dim `d` follows loop `loops[d]`. A dim stays at index 0 if its
/// loop is kNoDim or lies past the end of `loops`, or if its size is one, which broadcasts it.
inline Dims getStrides(ArrayRef<int64_t> shape, ArrayRef<int64_t> loops, size_t numLoops) {
  Dims strides(numLoops, 0);
  int64_t stride = 1;
  for (size_t dim = shape.size(); dim-- > 0; stride *= shape[dim])
    if (dim < loops.size() && loops[dim] != kNoDim && shape[dim] != 1)
      strides[loops[dim]] += stride;
  return strides;
}

/// The dims follow the last loops, as in NumPy's broadcasting.
inline Dims getTrailingStrides(ArrayRef<int64_t> shape, size_t numLoops) {
  return getStrides(shape, countFrom(numLoops - shape.size(), shape.size()), numLoops);
}

/// Runs loops of `sizes` in row-major order. `visit` gets the number of the iteration, which is the
/// position in a tensor of shape `sizes`, and then a position for each of `strides`.
template <typename Visitor, typename... Strides>
void forEachPosition(ArrayRef<int64_t> sizes, Visitor &&visit, const Strides &...strides) {
  constexpr size_t kCount = sizeof...(strides);
  std::array<const int64_t *, kCount> steps = {strides.data()...};
  std::array<int64_t, kCount> positions{};
  Dims index(sizes.size(), 0);
  for (int64_t i = 0, count = countElements(sizes); i < count; ++i) {
    std::apply([&](auto... at) { visit(i, at...); }, positions);
    for (size_t loop = sizes.size(); loop-- > 0;) {
      bool wraps = index[loop] + 1 == sizes[loop];
      int64_t move = wraps ? -index[loop] : 1;
      index[loop] += move;
      for (size_t k = 0; k < kCount; ++k)
        positions[k] += move * steps[k][loop];
      if (!wraps)
        break;
    }
  }
}

/// Calls `visit(position, forEachElement)` for each element of the result of reducing `input` along
/// `dims`. `forEachElement(fn)` calls `fn` with the position of each element that goes into it.
template <typename Visitor>
void forEachGroup(const Tensor &input, ArrayRef<int64_t> dims, Visitor visit) {
  Dims keptSizes, keptStrides, reducedSizes, reducedStrides;
  Shape strides = computeStrides(input.getShape());
  for (auto [dim, size] : llvm::enumerate(input.getShape())) {
    bool isReduced = llvm::is_contained(dims, static_cast<int64_t>(dim));
    (isReduced ? reducedSizes : keptSizes).push_back(size);
    (isReduced ? reducedStrides : keptStrides).push_back(strides[dim]);
  }
  auto visitGroup = [&](int64_t i, int64_t first) {
    visit(i, [&](auto fn) {
      forEachPosition(reducedSizes, [&](int64_t, int64_t at) { fn(first + at); }, reducedStrides);
    });
  };
  forEachPosition(keptSizes, visitGroup, keptStrides);
}

/// A loop for each letter with which an equation names the first dims of some tensors. Any other
/// character, and any later dim, stays at index 0.
struct LetterLoops {
  LetterLoops(ArrayRef<std::string> letters, ArrayRef<Tensor> tensors) {
    std::string all;
    for (auto [own, tensor] : llvm::zip_equal(letters, tensors)) {
      for (auto [letter, size] : llvm::zip(own, tensor.getShape())) {
        if (llvm::isAlpha(letter) && !StringRef(all).contains(letter)) {
          all += letter;
          sizes.push_back(size);
        }
      }
    }
    for (auto [own, tensor] : llvm::zip_equal(letters, tensors)) {
      auto loops = llvm::map_to_vector(own, [&](char letter) {
        return llvm::isAlpha(letter) ? static_cast<int64_t>(all.find(letter)) : kNoDim;
      });
      strides.push_back(getStrides(tensor.getShape(), loops, all.size()));
    }
  }

  Dims sizes;
  SmallVector<Dims, 4> strides;
};

/// The elements along one dim, at fixed indices of the others. Lanes are numbered row-major, so a
/// lane's number is its position in a tensor that lacks the dim.
struct Lane {
  Lane(ArrayRef<int64_t> shape, int64_t dim, int64_t number)
      : size(shape[dim]), stride(countElements(shape.drop_front(dim + 1))),
        first(number / stride * size * stride + number % stride) {}

  /// The position of the lane's element `i`.
  int64_t operator[](int64_t i) const { return first + i * stride; }

  int64_t size, stride, first;
};

/// Calls `visit(number, lane)`, unless the lanes are empty.
template <typename Visitor>
void forEachLane(ArrayRef<int64_t> shape, int64_t dim, Visitor &&visit) {
  int64_t count = shape[dim] == 0 ? 0 : countElements(shape) / shape[dim];
  for (int64_t number = 0; number < count; ++number)
    visit(number, Lane(shape, dim, number));
}

} // namespace vmesh::reference
