//===- VMeshTypes.h - The dialect, its type and its attributes ------------===//

#pragma once

#include "vmesh/Base/Array.h"
#include "vmesh/Base/ShardGeometry.h"
#include "vmesh/Interfaces/MLIR.h"

#include "mlir/IR/Dialect.h"

namespace vmesh {
inline llvm::hash_code hash_value(Placement placement) {
  return llvm::hash_value(placement.getCode());
}
} // namespace vmesh

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h.inc"
#include "vmesh/Dialect/VMesh/IR/VMeshEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "vmesh/Dialect/VMesh/IR/VMeshAttributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "vmesh/Dialect/VMesh/IR/VMeshTypes.h.inc"

namespace vmesh {

using Placements = SmallVector<Placement, 4>;

/// On an argument of an entry function: a result may be computed in its buffer. With a number, only
/// that result may.
constexpr llvm::StringLiteral kDonateAttr = "vmesh.donate";
/// On an argument with a builtin type: it may meet sharded values.
constexpr llvm::StringLiteral kImplicitReplicationAttr = "vmesh.implicit_replication";
/// On such an argument: the mesh on which the compiler is to choose its placements freely.
constexpr llvm::StringLiteral kChoosePlacementsAttr = "vmesh.choose_placements";
/// On a function that is one rank's program: the mesh.
constexpr llvm::StringLiteral kPerRankAttr = "vmesh.per_rank";
/// On such a function, from partitioning until its collectives have been scheduled. Only then can
/// the compiler tell its own from the user's, which keep their order.
constexpr llvm::StringLiteral kUnscheduledAttr = "unscheduled";
/// On the arguments and results of such a function: the type of the whole tensor.
constexpr llvm::StringLiteral kGlobalTypeAttr = "vmesh.global_type";

/// `tensor<ui64>`
RankedTensorType getKeyType(MLIRContext *context);
/// The builtin tensor type with the same global shape and element type.
RankedTensorType dropPlacements(Type tensor);

/// Null if vmesh has no such element type.
std::optional<ElementType> toElementType(Type type);
/// For a tensor of known sizes.
ArrayType toArrayType(Type tensor);
inline bool isHalfWidthFloat(Type type) { return type.isF16() || type.isBF16(); }
/// The type of a complex number's parts, and otherwise the type itself.
Type getPartType(Type element);
/// Of an element in memory.
inline int64_t getByteWidth(Type element) { return getByteWidth(*toElementType(element)); }
/// f32 for f16 and bf16, and otherwise the type itself.
Type getAccumulatorType(Type element);

/// Checks that elements of this type can be combined in this way.
LogicalResult verifyCombiner(function_ref<InFlightDiagnostic()> emitError, Combiner combiner,
                             Type element);
/// Whether two tensors have one element type and, as far as their sizes are known, one shape.
bool mayBeSameTensor(Type a, Type b);

/// Checks a shape and an element type against what vmesh supports.
LogicalResult verifyTensorLimits(function_ref<InFlightDiagnostic()> emitError,
                                 ArrayRef<int64_t> shape, Type elementType);

} // namespace vmesh
