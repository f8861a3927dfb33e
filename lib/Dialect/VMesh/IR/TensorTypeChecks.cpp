//===- TensorTypeChecks.cpp - Whether the tensors of an op have sizes, and fit their mesh ===//

#include "vmesh/Dialect/VMesh/IR/MeshOps.h"
#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

static LogicalResult verifyFitsMesh(Operation *op, ShardedTensorType type) {
  MeshOp mesh = lookupMesh(op, type.getMesh());
  if (!mesh) {
    InFlightDiagnostic diag = op->emitOpError() << "uses the mesh " << type.getMesh()
                                                << ", which the module does not define";
    diag.attachNote() << "add a line such as 'vmesh.mesh " << type.getMesh() << " <dp = 2>'";
    return diag;
  }
  if (mesh.getAxisSizes().size() == type.getPlacements().size())
    return success();
  InFlightDiagnostic diag = op->emitOpError()
                            << "has the type " << type << " with " << type.getPlacements().size()
                            << " placement(s), but " << type.getMesh() << " has "
                            << mesh.getAxisSizes().size() << " axes";
  diag.attachNote(mesh.getLoc()) << "give one placement for each of these axes";
  return diag;
}

LogicalResult verifyTensorTypes(Operation *op, TypeRange types) {
  ShardedTensorType last;
  for (Type type : types) {
    auto emitError = [&] { return op->emitOpError() << "uses " << type << ", which "; };
    if (auto plain = dyn_cast<RankedTensorType>(type)) {
      if (plain.getEncoding())
        return emitError() << "has an encoding";
      if (failed(verifyTensorLimits(emitError, plain.getShape(), plain.getElementType())))
        return failure();
      continue;
    }
    auto sharded = dyn_cast<ShardedTensorType>(type);
    if (!sharded)
      return emitError() << "is not a ranked tensor";
    if (last && last.getMesh() != sharded.getMesh())
      return op->emitOpError() << "mixes the meshes " << last.getMesh() << " and "
                               << sharded.getMesh() << "; put its tensors on one mesh";
    bool isChecked = last && last.getPlacements().size() == sharded.getPlacements().size();
    if (!isChecked && failed(verifyFitsMesh(op, sharded)))
      return failure();
    last = sharded;
  }
  return success();
}

Operation *findUnsized(Operation *root) {
  auto isUnknown = [](Type type) { return hasUnknownSize(type); };
  Operation *found = nullptr;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    bool isUnsized = hasUnknownSize(op);
    for (Region &region : op->getRegions())
      isUnsized |= llvm::any_of(region.getArgumentTypes(), isUnknown);
    found = isUnsized ? op : nullptr;
    return found ? WalkResult::interrupt() : WalkResult::advance();
  });
  return found;
}

LogicalResult verifySizesAreKnown(Operation *root) {
  Operation *unsized = findUnsized(root);
  if (!unsized)
    return success();
  InFlightDiagnostic diag = unsized->emitOpError() << "has a dim of unknown size";
  diag.attachNote() << "give the shapes of the arguments with --vmesh-specialize; vmesh-run takes "
                       "them from its inputs";
  return diag;
}

} // namespace vmesh
