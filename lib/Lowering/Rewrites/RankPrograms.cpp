//===- RankPrograms.cpp - The functions that a target is to lower ---------===//

#include "vmesh/Lowering/Rewrites/RankPrograms.h"

#include "vmesh/Dialect/Comm/IR/CommOps.h"
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Dialect/VMesh/IR/LocalOps.h"
#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Dialect/VMesh/IR/PlacementOps.h"

namespace vmesh {

static LogicalResult checkLocal(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError() << "has several blocks, and vmesh compiles only one";
  WalkResult walked = function.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    if (isa<kernel::OnBuffersOp>(op))
      return WalkResult::skip();
    bool hasPlacement =
        isa<ConstrainOp, KeepBatchOp, VmapOp, InChunksOp, LocalMapOp, ToLocalOp, FromLocalOp>(op) ||
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<ShardedTensorType>) ||
        (op == function &&
         llvm::any_of(function.getArgumentTypes(), llvm::IsaPred<ShardedTensorType>));
    if (hasPlacement)
      return op->emitOpError() << "works on global tensors; run --vmesh-to-spmd first";
    FlatSymbolRefAttr mesh = getMeshNamedBy(op);
    if (mesh && mesh != function->getAttr(kPerRankAttr))
      return op->emitOpError() << "uses " << mesh << ", which is not its function's mesh";
    if (!isa_and_present<VMeshDialect, comm::CommDialect, func::FuncDialect>(op->getDialect()) &&
        !isa<ElementalOpInterface, StructuredOpInterface, kernel::RoutineOp, kernel::EndOp>(op))
      return op->emitOpError() << "has no kernel";
    if (hasUnknownSize(op) || !isInCoreForm(op) || isa<func::CallOp>(op) ||
        !llvm::all_of(llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()),
                      llvm::IsaPred<ShapedType>))
      return op->emitOpError() << "is not in its core form; run --vmesh-decompose first";
    return success();
  });
  return failure(walked.wasInterrupted() ||
                 failed(verifyTensorTypes(function, function.getArgumentTypes())) ||
                 failed(verifyTensorTypes(function, function.getResultTypes())));
}

FailureOr<SmallVector<func::FuncOp>> getRankPrograms(ModuleOp module) {
  SmallVector<func::FuncOp> functions;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal() || function->hasAttr(kernel::EntryInfo::kAttrName))
      continue;
    if (failed(verifySizesAreKnown(function)) || failed(checkLocal(function)))
      return failure();
    functions.push_back(function);
  }
  return functions;
}

} // namespace vmesh
