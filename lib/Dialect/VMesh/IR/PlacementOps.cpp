//===- PlacementOps.cpp - Constraints on placement ------------------------===//

#include "vmesh/Dialect/VMesh/IR/PlacementOps.h"
#include "DimAttributes.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"

namespace vmesh {

static LogicalResult verifySameValue(Operation *op) {
  Type input = op->getOperandTypes()[0], result = op->getResultTypes()[0];
  if (mayBeSameTensor(input, result))
    return success();
  return op->emitOpError() << "changes only placements, but turns " << input << " into " << result;
}

static Value constrainBatch(const Batch &batch, FlatSymbolRefAttr mesh,
                            ArrayRef<Placement> ofExample, int64_t batchDims) {
  return ConstrainOp::create(batch.builder, batch.resultTypes[0], batch.operands[0],
                             mesh.getValue(), shiftPlacements(ofExample), batchDims + 1);
}

LogicalResult RedistributeOp::verify() { return verifySameValue(*this); }

Signature RedistributeOp::getSignature() { return elementwise::getSignature(*this, {}); }

Bounds RedistributeOp::getBounds(BoundsOf of) { return of(getInput()); }

SmallVector<Value> RedistributeOp::rebuild(const Batch &batch) {
  return {constrainBatch(batch, getType().getMesh(), getType().getPlacements(), 0)};
}

LogicalResult ConstrainOp::verify() {
  if (!isUnplaced(getResult()) || getBatchDims() < 0 || getBatchDims() > getNdim(getResult()))
    return emitOpError() << "needs a builtin result with at least 'batch_dims' dims";
  auto type = ShardedTensorType::getChecked([&] { return emitOpError(); }, getContext(),
                                            getShape(getResult()), getElementType(getResult()),
                                            getMeshAttr(), getPlacements());
  return success(type && succeeded(verifyTensorTypes(*this, {getInput().getType(), type})) &&
                 succeeded(verifySameValue(*this)));
}

Signature ConstrainOp::getSignature() { return elementwise::getSignature(*this, {}); }

Bounds ConstrainOp::getBounds(BoundsOf of) { return of(getInput()); }

SmallVector<Value> ConstrainOp::rebuild(const Batch &batch) {
  return {constrainBatch(batch, getMeshAttr(), getPlacements(), getBatchDims())};
}

LogicalResult KeepBatchOp::verify() {
  if (getDims().size() != getModels().size() || getLikeDims().size() != getModels().size())
    return emitOpError() << "needs an entry in 'dims' and in 'like_dims' for each model";
  for (auto [model, dim, likeDim] : llvm::zip(getModels(), getDims(), getLikeDims()))
    if (failed(verifyDims(*this, "dims", dim, getNdim(getInput()))) ||
        failed(verifyDims(*this, "like_dims", likeDim, getNdim(model))))
      return failure();
  return verifySameValue(*this);
}

Role KeepBatchOp::getRole() { return Role::Identity; }
Bounds KeepBatchOp::getBounds(BoundsOf of) { return of(getInput()); }

} // namespace vmesh
