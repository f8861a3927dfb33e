//===- RankEmitter.h - Code that depends on which rank runs it ------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"
#include "vmesh/Transforms/Placement/EdgeExchange.h"
#include "vmesh/Transforms/Placement/Redistribution.h"

namespace vmesh {

/// Builds one rank's part of ShardGeometry's arithmetic, and of a redistribution.
class RankEmitter {
public:
  RankEmitter(Builder &b, MeshOp mesh) : b(b), meshOp(mesh), mesh(mesh.getShape()) {}

  const MeshShape &getMesh() const { return mesh; }
  ShardGeometry getGeometry(ShardedTensorType type) const {
    return {mesh, type.getShape(), type.getPlacements()};
  }
  RankedTensorType getLocalType(ShardedTensorType type) const {
    return RankedTensorType::get(getGeometry(type).getPaddedShape(), type.getElementType());
  }

  /// This rank's part of a dim of `size` that `axes` split.
  LocalDim getLocalDim(int64_t size, AxisSet axes);

  /// Turns this rank's buffer for `from` into its buffer for the same value placed as `to`.
  Value redistribute(Value local, ShardedTensorType from, ArrayRef<Placement> to,
                     StringAttr reason);

  Expr exchange(Expr local, AxisSet axes, const comm::Exchange &exchange, const Twine &reason);
  /// The part of a split dim that this rank's part of the result reads.
  Expr fetchWindow(Expr local, int64_t dim, AxisSet axes, const EdgeExchange &plan);
  /// Combines `input` along `dim` over all the ranks before this one.
  Expr fetchCarry(Expr input, int64_t dim, AxisSet axes, Combiner combiner);

private:
  /// A dim that the axes in `outer` have split already, and that those in `inner` split further.
  struct NestedDim {
    int64_t dim, size;
    AxisSet outer, inner;
  };

  Expr getIndexInGroup(AxisSet axes);
  /// This member's entry. Those that are null may be given any other's.
  Expr lookUp(ArrayRef<std::optional<int64_t>> byMember, AxisSet axes);
  Chunk<Expr> getChunk(int64_t size, AxisSet axes);
  int64_t getPaddedSize(int64_t size, AxisSet axes) const {
    return ShardGeometry::getPaddedSize(mesh, size, axes);
  }
  bool isEven(NestedDim d) const {
    return !ShardGeometry::hasPadding(mesh, d.size, d.outer | d.inner);
  }

  Expr takeStep(Expr local, const ShardGeometry &now, const RedistributionStep &step,
                StringAttr reason);
  /// Sends `local` to one member, and gives what another has sent.
  Expr passOn(Expr local, AxisSet axes, Expr to, Expr from, StringAttr reason);
  /// The piece that this rank sends.
  Expr cutOut(Expr local, int64_t dim, const EdgeExchange::Piece &piece, AxisSet axes);
  /// Which of the offsets `within` a piece that this rank gets are of real elements.
  Expr isWanted(Expr within, const EdgeExchange::Piece &piece, AxisSet axes);
  Expr reshuffle(Expr local, const ShardGeometry &now, const RedistributionStep &step,
                 StringAttr reason);
  Expr swapAxes(Expr local, AxisSet axes, StringAttr reason);
  Expr keepOwnPart(Expr local, NestedDim d);
  Expr padWithIdentity(Expr local, NestedDim d, Combiner combiner);
  Expr spreadIntoBlocks(Expr local, NestedDim d);
  Expr collectFromBlocks(Expr blocks, NestedDim d);

  Builder &b;
  MeshOp meshOp;
  MeshShape mesh;
};

} // namespace vmesh
