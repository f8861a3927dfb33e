//===- Box.h - Copying and combining blocks of row-major arrays -----------===//

#pragma once

#include "vmesh/Base/ElementType.h"
#include "vmesh/Base/ShardGeometry.h"

#include <functional>

namespace vmesh::rt {

/// Where a box lies in a row-major array.
struct BoxPosition {
  std::span<const int64_t> arrayShape;
  Shape origin;

  /// The box starts at `offset` along `dim`, and at zero along the others. `dim` may be -1.
  static BoxPosition along(std::span<const int64_t> arrayShape, int64_t dim, int64_t offset);
};

/// A rank's real elements, as a box in the global array and in the rank's buffer.
struct ShardBox {
  ShardBox(const ShardGeometry &geometry, int64_t rank);
  ShardBox(const ShardBox &) = delete;

  Shape padded, sizes;
  BoxPosition inGlobal, inShard;
};

/// Walks a box that lies in two arrays, in runs that are contiguous in both. Offsets and counts are
/// in elements.
void forEachRun(std::span<const int64_t> box, const BoxPosition &from, const BoxPosition &to,
                const std::function<void(int64_t from, int64_t to, int64_t count)> &visit);

void copyBox(ElementType element, std::span<const int64_t> box, const std::byte *source,
             const BoxPosition &from, std::byte *target, const BoxPosition &to);

/// Combines `count` elements at `sourceOffset` of all sources, in order. f16 and bf16 accumulate in
/// f32, max and min keep NaN, and the average of equal values is that value.
void combine(ElementType element, Combiner combiner, std::span<const std::byte *const> sources,
             int64_t sourceOffset, std::byte *target, int64_t count);

} // namespace vmesh::rt
