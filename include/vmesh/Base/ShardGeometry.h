//===- ShardGeometry.h - Which elements each rank holds -------------------===//
//
// The one place that knows how a tensor is cut into shards, for the compiler and the runtime.
//
// A dim is split as torch.chunk does, one mesh axis after another. Every rank stores its shard in
// a buffer of the same padded shape, with the real elements at the front of each dim.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Base/Placement.h"

#include <algorithm>
#include <vector>

namespace vmesh {

using Shape = std::vector<int64_t>;
int64_t countElements(std::span<const int64_t> shape);
/// Row-major strides, in elements.
Shape computeStrides(std::span<const int64_t> shape);

/// A set of mesh axes: bit `a` stands for axis `a`.
using AxisSet = uint32_t;
inline AxisSet axisBit(size_t axis) { return AxisSet{1} << axis; }

/// The sizes of a mesh's axes. Ranks are numbered row-major.
class MeshShape {
public:
  MeshShape() = default;
  explicit MeshShape(std::span<const int64_t> sizes) : sizes(sizes.begin(), sizes.end()) {}

  size_t getNumAxes() const { return sizes.size(); }
  int64_t getAxisSize(size_t axis) const { return sizes[axis]; }
  int64_t getNumRanks() const { return countElements(sizes); }
  int64_t getCoordinate(int64_t rank, size_t axis) const;
  /// The members of `axes`, in mesh order.
  std::vector<size_t> listAxes(AxisSet axes) const;

  /// A group is the ranks that differ only along `axes`, in rank order.
  int64_t getGroupSize(AxisSet axes) const;
  int64_t getIndexInGroup(int64_t rank, AxisSet axes) const;
  std::vector<int64_t> getGroup(int64_t rank, AxisSet axes) const;

private:
  Shape sizes;
};

/// A run of indices along one dim. `Int` is a number, or an IR value that computes one.
template <typename Int>
struct Chunk {
  Int offset;
  Int size;

  /// The size of every part but the last few, when this chunk is cut into `parts`.
  Int getPartSize(int64_t parts) const { return (size + (parts - 1)) / parts; }

  Chunk getPart(int64_t parts, Int index) const {
    using std::min;
    Int full = getPartSize(parts);
    Int start = min(full * index, size);
    return {offset + start, min(full, size - start)};
  }
};

class ShardGeometry {
public:
  ShardGeometry(MeshShape mesh, std::span<const int64_t> shape,
                std::span<const Placement> placements)
      : mesh(std::move(mesh)), shape(shape.begin(), shape.end()),
        placements(placements.begin(), placements.end()) {}

  const MeshShape &getMesh() const { return mesh; }
  const Shape &getGlobalShape() const { return shape; }
  const std::vector<Placement> &getPlacements() const { return placements; }

  /// The axes that split `dim`. An axis of size one splits nothing.
  AxisSet getAxesSplitting(int64_t dim) const;
  /// The shape of every rank's buffer.
  Shape getPaddedShape() const;
  /// The real elements that `rank` holds, for each dim.
  std::vector<Chunk<int64_t>> getShard(int64_t rank) const;

  static int64_t getPaddedSize(const MeshShape &mesh, int64_t size, AxisSet axes);
  /// Whether some rank's buffer has padding when `axes` split a dim of `size`.
  static bool hasPadding(const MeshShape &mesh, int64_t size, AxisSet axes) {
    return size % mesh.getGroupSize(axes) != 0;
  }

  /// The part of `whole` left to the rank whose position on each axis is `coordinateOf(axis)`.
  template <typename Int, typename CoordinateFn>
  static Chunk<Int> split(const MeshShape &mesh, Chunk<Int> whole, AxisSet axes,
                          CoordinateFn coordinateOf) {
    for (size_t axis : mesh.listAxes(axes))
      whole = whole.getPart(mesh.getAxisSize(axis), coordinateOf(axis));
    return whole;
  }

private:
  MeshShape mesh;
  Shape shape;
  std::vector<Placement> placements;
};

} // namespace vmesh
