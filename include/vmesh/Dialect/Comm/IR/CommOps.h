//===- CommOps.h - Communication between ranks ----------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/MeshOps.h"
#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#include "vmesh/Dialect/Comm/IR/CommDialect.h.inc"

namespace vmesh {
class MeshOp;
} // namespace vmesh

namespace vmesh::comm {

/// A collective cuts each input into one block for each member, or does not; and then combines the
/// blocks that a member gets, or joins them. Or it gives each member the whole input of one other.
struct Exchange {
  std::optional<int64_t> splitDim;
  std::optional<int64_t> concatDim;
  std::optional<Combiner> combiner;
  std::optional<int64_t> root, shift;

  SmallVector<int64_t> getResultShape(ArrayRef<int64_t> input, int64_t groupSize) const;
  /// The share of an input's bytes that each member sends, in a ring.
  double getShareSent(int64_t groupSize) const;
};

} // namespace vmesh::comm

#include "vmesh/Dialect/Comm/IR/CommInterfaces.h.inc"

#define GET_OP_CLASSES
#include "vmesh/Dialect/Comm/IR/CommOps.h.inc"

namespace vmesh::comm {

/// The attribute that says that an op's local_map has been opened, and lists that map's axes.
constexpr llvm::StringLiteral kLocalAxesAttr = "local_axes";

/// Builds the collective that does `exchange`. `reason` may be null.
Value createCollective(Builder &b, MeshOp mesh, AxisSet axes, const Exchange &exchange, Value input,
                       StringAttr reason);

} // namespace vmesh::comm
