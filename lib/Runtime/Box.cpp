//===- Box.cpp - Copying and combining blocks of row-major arrays ---------===//

#include "Box.h"

#include "Combining.h"

#include <array>
#include <cstring>

namespace vmesh::rt {

BoxPosition BoxPosition::along(std::span<const int64_t> arrayShape, int64_t dim, int64_t offset) {
  BoxPosition position{arrayShape, Shape(arrayShape.size(), 0)};
  if (dim >= 0)
    position.origin[dim] = offset;
  return position;
}

ShardBox::ShardBox(const ShardGeometry &geometry, int64_t rank)
    : padded(geometry.getPaddedShape()), inGlobal{geometry.getGlobalShape(), {}},
      inShard(BoxPosition::along(padded, -1, 0)) {
  for (Chunk<int64_t> chunk : geometry.getShard(rank)) {
    inGlobal.origin.push_back(chunk.offset);
    sizes.push_back(chunk.size);
  }
}

void forEachRun(std::span<const int64_t> box, const BoxPosition &from, const BoxPosition &to,
                const std::function<void(int64_t, int64_t, int64_t)> &visit) {
  if (countElements(box) == 0)
    return;
  // A run covers the trailing dims that the box fills in both arrays, and one more.
  size_t outerDims = box.size();
  int64_t runLength = 1;
  while (outerDims > 0) {
    size_t dim = --outerDims;
    runLength *= box[dim];
    if (box[dim] != from.arrayShape[dim] || box[dim] != to.arrayShape[dim])
      break;
  }

  Shape fromStrides = computeStrides(from.arrayShape), toStrides = computeStrides(to.arrayShape);
  for (int64_t run = 0, runs = countElements(box.first(outerDims)); run < runs; ++run) {
    int64_t fromOffset = 0, toOffset = 0, rest = run;
    for (size_t dim = box.size(); dim-- > 0;) {
      int64_t index = 0;
      if (dim < outerDims) {
        index = rest % box[dim];
        rest /= box[dim];
      }
      fromOffset += (from.origin[dim] + index) * fromStrides[dim];
      toOffset += (to.origin[dim] + index) * toStrides[dim];
    }
    visit(fromOffset, toOffset, runLength);
  }
}

void copyBox(ElementType element, std::span<const int64_t> box, const std::byte *source,
             const BoxPosition &from, std::byte *target, const BoxPosition &to) {
  int64_t width = getByteWidth(element);
  forEachRun(box, from, to, [&](int64_t fromOffset, int64_t toOffset, int64_t count) {
    std::memcpy(target + toOffset * width, source + fromOffset * width, count * width);
  });
}

/// Folds the sources with `step` in the type `Wide`, a cache-sized tile at a time.
template <typename T, typename Wide, typename Step>
static void fold(std::span<const std::byte *const> sources, int64_t offset, T *target,
                 int64_t count, Step step, Wide divisor) {
  using Narrow = Ordered<T>;
  constexpr int64_t kTile = 1024;
  std::array<Wide, kTile> tile;
  for (int64_t start = 0; start < count; start += kTile) {
    int64_t length = std::min(kTile, count - start);
    auto read = [&](size_t source, int64_t i) {
      const T *elements = reinterpret_cast<const T *>(sources[source]) + offset + start;
      return static_cast<Wide>(static_cast<Narrow>(elements[i]));
    };
    for (int64_t i = 0; i < length; ++i)
      tile[i] = read(0, i);
    for (size_t source = 1; source < sources.size(); ++source)
      for (int64_t i = 0; i < length; ++i)
        tile[i] = step(tile[i], read(source, i));
    if (divisor != 1)
      for (int64_t i = 0; i < length; ++i)
        tile[i] /= divisor;
    for (int64_t i = 0; i < length; ++i)
      target[start + i] = static_cast<T>(static_cast<Narrow>(tile[i]));
  }
}

void combine(ElementType element, Combiner combiner, std::span<const std::byte *const> sources,
             int64_t sourceOffset, std::byte *target, int64_t count) {
  visitElementType(element, [&](auto zero) {
    using T = decltype(zero);
    visitCombiner<T>(combiner, [&]<typename Wide>(Wide, auto step) {
      Wide divisor = combiner == Combiner::Avg ? static_cast<Wide>(sources.size()) : Wide{1};
      fold(sources, sourceOffset * countParts(element), reinterpret_cast<T *>(target),
           count * countParts(element), step, divisor);
    });
  });
}

} // namespace vmesh::rt
