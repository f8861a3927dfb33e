//===- ShardGeometry.cpp - Which elements each rank holds -----------------===//

#include "vmesh/Base/ShardGeometry.h"

namespace vmesh {

int64_t countElements(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (int64_t size : shape)
    count *= size;
  return count;
}

Shape computeStrides(std::span<const int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim-- > 1;)
    strides[dim - 1] = strides[dim] * shape[dim];
  return strides;
}

int64_t MeshShape::getCoordinate(int64_t rank, size_t axis) const {
  return rank / countElements(std::span(sizes).subspan(axis + 1)) % sizes[axis];
}

std::vector<size_t> MeshShape::listAxes(AxisSet axes) const {
  std::vector<size_t> list;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    if (axes & axisBit(axis))
      list.push_back(axis);
  return list;
}

int64_t MeshShape::getGroupSize(AxisSet axes) const {
  int64_t count = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    if (axes & axisBit(axis))
      count *= sizes[axis];
  return count;
}

int64_t MeshShape::getIndexInGroup(int64_t rank, AxisSet axes) const {
  int64_t index = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    if (axes & axisBit(axis))
      index = index * sizes[axis] + getCoordinate(rank, axis);
  return index;
}

std::vector<int64_t> MeshShape::getGroup(int64_t rank, AxisSet axes) const {
  std::vector<int64_t> group;
  int64_t position = getIndexInGroup(rank, ~axes);
  for (int64_t other = 0, end = getNumRanks(); other < end; ++other)
    if (getIndexInGroup(other, ~axes) == position)
      group.push_back(other);
  return group;
}

AxisSet ShardGeometry::getAxesSplitting(int64_t dim) const {
  AxisSet axes = 0;
  for (size_t axis = 0; axis < placements.size(); ++axis)
    if (placements[axis].isShard(dim) && mesh.getAxisSize(axis) > 1)
      axes |= axisBit(axis);
  return axes;
}

int64_t ShardGeometry::getPaddedSize(const MeshShape &mesh, int64_t size, AxisSet axes) {
  // The first rank's chunk is the largest, and rounding up axis by axis equals doing so at once.
  return Chunk<int64_t>{0, size}.getPartSize(mesh.getGroupSize(axes));
}

Shape ShardGeometry::getPaddedShape() const {
  Shape padded = shape;
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim)
    padded[dim] = getPaddedSize(mesh, shape[dim], getAxesSplitting(dim));
  return padded;
}

std::vector<Chunk<int64_t>> ShardGeometry::getShard(int64_t rank) const {
  std::vector<Chunk<int64_t>> shard;
  shard.reserve(shape.size());
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim)
    shard.push_back(split<int64_t>(mesh, {0, shape[dim]}, getAxesSplitting(dim),
                                   [&](size_t axis) { return mesh.getCoordinate(rank, axis); }));
  return shard;
}

} // namespace vmesh
