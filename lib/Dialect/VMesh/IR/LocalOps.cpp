//===- LocalOps.cpp - Per-rank code in a global program -------------------===//

#include "vmesh/Dialect/VMesh/IR/LocalOps.h"
#include "DimAttributes.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/MeshOps.h"

#include "vmesh/Dialect/VMesh/IR/GroupInterface.cpp.inc"

namespace vmesh {

MeshShape lookupMeshShape(Operation *from, FlatSymbolRefAttr mesh) {
  return lookupMesh(from, mesh).getShape();
}

AxisSet lookupAxes(Operation *from, FlatSymbolRefAttr mesh, ArrayAttr names) {
  AxisSet axes = 0;
  for (auto [axis, name] : llvm::enumerate(lookupMesh(from, mesh).getAxisNames()))
    if (llvm::is_contained(names, name))
      axes |= axisBit(axis);
  return axes;
}

LogicalResult verifyGroup(Operation *op) {
  auto group = cast<GroupOpInterface>(op);
  MeshOp mesh = lookupMesh(op, group.getMeshAttr());
  if (!mesh)
    return op->emitOpError() << "uses the mesh " << group.getMeshAttr()
                             << ", which the module does not define";
  if (group.getAxes().empty() || mesh.getAxisNames(group.getAxisSet()) != group.getAxes())
    return op->emitOpError() << "names the axes " << group.getAxes() << ", and needs some of "
                             << mesh.getAxisNames() << ", in that order";
  for (Type type : llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
    if (auto sharded = dyn_cast<ShardedTensorType>(type))
      if (sharded.getMesh() != group.getMeshAttr())
        return op->emitOpError() << "mixes the meshes " << group.getMeshAttr() << " and "
                                 << sharded.getMesh() << "; put its tensors on one mesh";
  return success();
}

/// Checks that `local` is a shard of `global`, with one placement for each axis of the group.
static LogicalResult verifyShard(GroupOpInterface op, const Twine &what, Value global, Value local,
                                 ArrayRef<Placement> placements) {
  if (placements.size() != op.getAxes().size())
    return op.emitOpError() << "needs " << op.getAxes().size() << " placement(s) for " << what
                            << ", one for each of " << op.getAxes();
  if (failed(ShardedTensorType::verify(
          [&] { return op.emitOpError() << "has " << what << ", where "; }, getShape(global),
          getElementType(global), op.getMeshAttr(), placements)))
    return failure();
  MeshShape mesh = op.getMeshShape();
  SmallVector<int64_t> shape(getShape(global));
  for (auto [axis, placement] : llvm::zip_equal(mesh.listAxes(op.getAxisSet()), placements)) {
    if (!placement.isShard() || !isKnown(shape[placement.getDim()]))
      continue;
    if (shape[placement.getDim()] % mesh.getAxisSize(axis) != 0)
      return op.emitOpError() << "needs even shards, but dim " << placement.getDim() << " of "
                              << what << " has " << shape[placement.getDim()] << " elements for "
                              << mesh.getAxisSize(axis) << " ranks";
    shape[placement.getDim()] /= mesh.getAxisSize(axis);
  }
  return verifyPart(op, "the shard of " + what, local,
                    RankedTensorType::get(shape, getElementType(global)));
}

LogicalResult LocalMapOp::verifyRegions() {
  FailureOr<ValueRange> yielded = getYielded(getRegion(), getInputs());
  if (failed(yielded))
    return failure();
  if (getInPlacements().size() != getInputs().size() ||
      getOutPlacements().size() != getNumResults())
    return emitOpError() << "needs a list in 'in_placements' for each operand, and in "
                            "'out_placements' for each result";
  auto verifyAll = [&](StringRef role, ValueRange globals, ValueRange locals, ArrayAttr lists) {
    for (auto [index, global, local, list] : llvm::enumerate(globals, locals, lists))
      if (failed(verifyShard(*this, role + " #" + Twine(index), global, local,
                             cast<PlacementsAttr>(list).getValue())))
        return false;
    return true;
  };
  return success(verifyAll("operand", getInputs(), getBody()->getArguments(), getInPlacements()) &&
                 verifyAll("result", getResults(), *yielded, getOutPlacements()));
}

void LocalMapOp::inferSizes(SizeInference &sizes) {
  MeshShape mesh = getMeshShape();
  auto tieAll = [&](ValueRange globals, ValueRange locals, ArrayAttr lists) {
    for (auto [global, local, list] : llvm::zip_equal(globals, locals, lists)) {
      SmallVector<int64_t> parts(getNdim(global), 1);
      for (auto [axis, placement] :
           llvm::zip_equal(mesh.listAxes(getAxisSet()), cast<PlacementsAttr>(list).getValue()))
        if (placement.isShard())
          parts[placement.getDim()] *= mesh.getAxisSize(axis);
      for (int64_t dim : llvm::seq(getNdim(global)))
        sizes.tie(global, dim, local, dim, parts[dim]);
    }
  };
  tieAll(getInputs(), getBody()->getArguments(), getInPlacements());
  tieAll(getResults(), getBody()->getTerminator()->getOperands(), getOutPlacements());
}

/// `globalPort` is 0 if the operand is the global tensor, and 1 if the result is.
template <typename Op>
static Signature describeBoundary(Op op, unsigned globalPort) {
  SmallVector<int64_t> splitDims;
  for (Placement placement : op.getPlacements())
    if (placement.isShard())
      splitDims.push_back(placement.getDim());
  Signature signature = SignatureBuilder(op).parallelInAll(getNdim(op), splitDims).build();
  for (auto [axis, placement] :
       llvm::zip_equal(op.getMeshShape().listAxes(op.getAxisSet()), op.getPlacements())) {
    signature.pinnedAxes.push_back({axis, SmallVector<Placement, 2>(2)});
    signature.pinnedAxes.back().placements[globalPort] = placement;
  }
  (globalPort == 0 ? signature.startsVarying : signature.stopsVarying) = op.getAxisSet();
  return signature;
}

template <typename Op>
static SmallVector<Value> rebuildBoundary(Op op, const Batch &batch) {
  auto copy = cast<Op>(batch.clone(op));
  copy.setPlacements(shiftPlacements(op.getPlacements()));
  return {copy};
}

LogicalResult ToLocalOp::verify() {
  return verifyShard(*this, "its operand", getInput(), getResult(), getPlacements());
}
Signature ToLocalOp::getSignature() { return describeBoundary(*this, 0); }
SmallVector<Value> ToLocalOp::rebuild(const Batch &batch) { return rebuildBoundary(*this, batch); }
SmallVector<Value> ToLocalOp::localize(Shard &shard) { return shard.operands; }

LogicalResult FromLocalOp::verify() {
  return verifyShard(*this, "its result", getResult(), getInput(), getPlacements());
}
Signature FromLocalOp::getSignature() { return describeBoundary(*this, 1); }
SmallVector<Value> FromLocalOp::rebuild(const Batch &batch) {
  return rebuildBoundary(*this, batch);
}
SmallVector<Value> FromLocalOp::localize(Shard &shard) { return shard.operands; }

} // namespace vmesh
