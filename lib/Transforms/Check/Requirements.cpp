//===- Requirements.cpp - What a pass needs of the module that it is given ===//

#include "vmesh/Transforms/Check/Requirements.h"

#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/LocalOps.h"
#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Dialect/VMesh/IR/PlacementOps.h"
#include "vmesh/Transforms/Check/LocalCode.h"

namespace vmesh {

static LogicalResult checkOps(Block &block, int64_t depth) {
  for (Operation &op : block) {
    if (!isa_and_present<VMeshDialect>(op.getDialect()) &&
        !isa<SignatureOpInterface, func::ReturnOp>(op))
      return op.emitOpError() << "has no signature, so vmesh cannot batch or shard it";
    for (Region &region : op.getRegions()) {
      if (depth == kMaxRegionDepth)
        return op.emitOpError() << "nests regions more than " << kMaxRegionDepth << " deep";
      if (!region.empty() && failed(checkOps(region.front(), depth + 1)))
        return failure();
    }
  }
  return success();
}

static LogicalResult checkOneMesh(func::FuncOp function) {
  FlatSymbolRefAttr mesh = findMeshWithin(function);
  WalkResult walked = function.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    FlatSymbolRefAttr named = getMeshNamedBy(op);
    if (!named || named == mesh)
      return success();
    return op->emitOpError() << "uses " << named << " in a function that also uses " << mesh
                             << "; a function runs on one mesh";
  });
  return failure(walked.wasInterrupted());
}

static LogicalResult checkFunction(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError() << "has several blocks, and vmesh compiles only one";
  if (failed(checkOps(function.front(), 0)))
    return failure();
  return failure(failed(verifyTensorTypes(function, function.getArgumentTypes())) ||
                 failed(checkOneMesh(function)) || failed(checkLocalCode(function)));
}

LogicalResult requireChecked(ModuleOp module) {
  bool anyFailed = false;
  for (func::FuncOp function : getGlobalFunctions(module))
    anyFailed |= failed(verifySizesAreKnown(function)) || failed(checkFunction(function));
  return failure(anyFailed);
}

static bool fixesPlacement(Operation *op) {
  SmallVector<Type> types(op->getResultTypes());
  for (Region &region : op->getRegions())
    llvm::append_range(types, region.getArgumentTypes());
  return !isa<RedistributeOp>(op) && llvm::any_of(types, llvm::IsaPred<ShardedTensorType>);
}

static LogicalResult require(ModuleOp module, bool allowsVmap) {
  if (failed(requireChecked(module)))
    return failure();
  auto check = [&](Operation *op) -> WalkResult {
    auto isTensor = [](Type type) { return isa<ShapedType>(type); };
    if (!allowsVmap && isa<VmapOp>(op))
      return op->emitOpError() << "must be gone by now; run --vmesh-eliminate-vmap first";
    if (!llvm::all_of(op->getOperandTypes(), isTensor) ||
        !llvm::all_of(op->getResultTypes(), isTensor) || !isInCoreForm(op) || isa<LocalMapOp>(op) ||
        fixesPlacement(op))
      return op->emitOpError() << "is not in its core form; run --vmesh-decompose first";
    return success();
  };
  for (func::FuncOp function : getGlobalFunctions(module))
    if (function.getBody().walk<WalkOrder::PreOrder>(check).wasInterrupted())
      return failure();
  return success();
}

LogicalResult requireCore(ModuleOp module) { return require(module, /*allowsVmap=*/true); }

LogicalResult requireBatched(ModuleOp module) { return require(module, /*allowsVmap=*/false); }

} // namespace vmesh
