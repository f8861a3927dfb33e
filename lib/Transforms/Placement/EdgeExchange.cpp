//===- EdgeExchange.cpp - What ranks must swap to read a moved dim --------===//

#include "vmesh/Transforms/Placement/EdgeExchange.h"

#include <map>

namespace vmesh {

/// Each member's chunk, in order.
static std::vector<Chunk<int64_t>> listChunks(const MeshShape &mesh, AxisSet axes, int64_t size,
                                              int64_t unit) {
  std::vector<Chunk<int64_t>> chunks = {{0, size}};
  for (size_t axis : mesh.listAxes(axes)) {
    std::vector<Chunk<int64_t>> parts;
    for (Chunk<int64_t> chunk : chunks)
      for (int64_t index : llvm::seq(mesh.getAxisSize(axis)))
        parts.push_back(chunk.getPart(mesh.getAxisSize(axis), index));
    chunks = std::move(parts);
  }
  for (Chunk<int64_t> &chunk : chunks)
    chunk = {chunk.offset * unit, chunk.size * unit};
  return chunks;
}

bool EdgeExchange::isNeeded(const MeshShape &mesh, AxisSet axes, const Factor &factor) {
  return factor.sizeWithinDim ? ShardGeometry::hasPadding(mesh, *factor.sizeWithinDim, axes)
                              : factor.kind == FactorKind::Moved && mesh.getGroupSize(axes) > 1;
}

EdgeExchange::EdgeExchange(const MeshShape &mesh, AxisSet axes, const Factor &factor,
                           unsigned operand, int64_t operandSize, int64_t resultSize,
                           size_t maxPieces) {
  Window window = factor.windows.empty() ? Window() : factor.windows[operand];
  auto [operandUnit, resultUnit] = factor.units;
  isMirrored = window.step < 0;
  auto getSpan = [&](int64_t count) { return (count - 1) * std::abs(window.step) + window.extent; };
  windowSize = getSpan(ShardGeometry::getPaddedSize(mesh, resultSize, axes) * resultUnit);
  std::vector<Chunk<int64_t>> held = listChunks(mesh, axes, operandSize, operandUnit);
  std::map<int64_t, Piece> byDistance;
  for (auto [receiver, made] : llvm::enumerate(listChunks(mesh, axes, resultSize, resultUnit))) {
    if (made.size == 0)
      continue;
    // What a mirrored shard's padding reads lies at the front of the window.
    int64_t origin = made.offset * window.step + window.shift - (isMirrored ? windowSize - 1 : 0);
    int64_t begin = origin + (isMirrored ? windowSize - made.size : 0),
            end = begin + getSpan(made.size);
    auto owner = llvm::partition_point(
        held, [&](Chunk<int64_t> chunk) { return chunk.offset + chunk.size <= begin; });
    for (; owner != held.end() && owner->offset < end; ++owner) {
      int64_t first = std::max(begin, owner->offset);
      int64_t length = std::min(end, owner->offset + owner->size) - first;
      if (length <= 0)
        continue;
      int64_t sender = owner - held.begin(), to = static_cast<int64_t>(receiver);
      int64_t distance = isMirrored ? (sender + to) % std::ssize(held) : sender - to;
      Piece &piece = byDistance[distance];
      isComplete = byDistance.size() <= maxPieces;
      if (!isComplete)
        return;
      for (auto *list : {&piece.start, &piece.position, &piece.length})
        list->resize(held.size());
      piece.distance = distance;
      piece.width = std::max(piece.width, length);
      piece.start[sender] = first - owner->offset;
      piece.position[receiver] = first - origin;
      piece.length[receiver] = length;
    }
  }
  for (Piece &piece : llvm::make_second_range(byDistance))
    pieces.push_back(std::move(piece));
}

} // namespace vmesh
