//===- VMeshDialect.h - What every family of ops stands on ----------------===//
//
// Each family has a header of its own, such as ShapeOps.h. Include only those that you name, so
// that a change to one rebuilds little.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshTypes.h"
#include "vmesh/Interfaces/OpInterfaces.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace vmesh {

/// Checks that `types` are tensors within the limits, and that they fit one mesh that `op` can see.
LogicalResult verifyTensorTypes(Operation *op, TypeRange types);

/// The first op, `root` included, that has a value with a `?`. Null if there is none.
Operation *findUnsized(Operation *root);
LogicalResult verifySizesAreKnown(Operation *root);

/// These serve GroupOpInterface. The first two need an op that has been verified.
MeshShape lookupMeshShape(Operation *from, FlatSymbolRefAttr mesh);
AxisSet lookupAxes(Operation *from, FlatSymbolRefAttr mesh, ArrayAttr names);
LogicalResult verifyGroup(Operation *op);

template <typename ConcreteOp>
class ValidTensors : public OpTrait::TraitBase<ConcreteOp, ValidTensors> {
public:
  static LogicalResult verifyTrait(Operation *op) {
    return verifyTensorTypes(
        op, llvm::to_vector(llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes())));
  }
};

} // namespace vmesh

#include "vmesh/Dialect/VMesh/IR/GroupInterface.h.inc"

namespace vmesh {

/// Whether a value's type leaves its placement open.
inline bool isUnplaced(Value value) { return isa<RankedTensorType>(value.getType()); }
/// Whether a pattern may look through a value: it fixes no placement, and no size hangs on it.
inline bool isTransparent(Value value) {
  return isUnplaced(value) && !hasUnknownSize(value.getType());
}

using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;
/// The effects of an op that is VMesh_FailsUnlessUnchecked: those of the check that it stands for.
template <typename ConcreteOp>
void addFailure(ConcreteOp op, Effects &effects) {
  if (!op.getUnchecked())
    effects.emplace_back(MemoryEffects::Write::get());
}

/// Whether a target has begun to lower it, which leaves an attribute of the kernel dialect.
bool isLowered(func::FuncOp function);
/// The functions with a body that still work on global tensors.
SmallVector<func::FuncOp> getGlobalFunctions(ModuleOp module);

/// The function's type in global tensors. In one rank's program, a tensor with no vmesh.global_type
/// is the same on every rank.
FunctionType getGlobalType(func::FuncOp function);

/// The mesh that `op` itself names, in a type or an attribute, or null.
FlatSymbolRefAttr getMeshNamedBy(Operation *op);
/// The first mesh that `op`, or an op inside it, names.
FlatSymbolRefAttr findMeshWithin(Operation *op);

} // namespace vmesh
