//===- LocalCode.cpp - The rules for per-rank code in a global function ---===//

#include "vmesh/Transforms/Check/LocalCode.h"

#include "vmesh/Dialect/Comm/IR/CommOps.h"
#include "vmesh/Dialect/VMesh/IR/LocalOps.h"

namespace vmesh {

AxisSet getLocalAxes(Operation *op) {
  AxisSet axes = 0;
  if (auto opened = op->getAttrOfType<ArrayAttr>(comm::kLocalAxesAttr))
    axes = lookupAxes(op, getMeshNamedBy(op), opened);
  for (auto map = op->getParentOfType<LocalMapOp>(); map; map = map->getParentOfType<LocalMapOp>())
    axes |= map.getAxisSet();
  return axes;
}

static LogicalResult checkLocalOp(Operation *op) {
  AxisSet local = getLocalAxes(op);
  if (auto group = dyn_cast<GroupOpInterface>(op)) {
    if (isa_and_present<comm::CommDialect>(op->getDialect()) && group.getAxisSet() & ~local)
      return op->emitOpError() << "belongs in one rank's program, or in a vmesh.local_map on "
                               << group.getAxes();
    if (isa<LocalMapOp>(op) && group.getAxisSet() & local)
      return op->emitOpError() << "names an axis that a local_map around it names too";
  }
  SmallVector<Type> types(op->getResultTypes());
  for (Region &region : op->getRegions())
    llvm::append_range(types, region.getArgumentTypes());
  if (isa<LocalMapOp>(op)) {
    types.assign(op->getRegion(0).getArgumentTypes().begin(),
                 op->getRegion(0).getArgumentTypes().end());
    local |= cast<LocalMapOp>(op).getAxisSet();
  }
  for (Type type : types)
    if (auto sharded = dyn_cast<ShardedTensorType>(type))
      for (auto [axis, placement] : llvm::enumerate(sharded.getPlacements()))
        if (local & axisBit(axis) && !placement.isReplicate())
          return op->emitOpError() << "has the type " << type << " inside a local_map, which must "
                                   << "say 'replicate' for the axes of that map";
  return success();
}

LogicalResult checkLocalCode(func::FuncOp function) {
  return failure(
      function.walk([](Operation *op) -> WalkResult { return checkLocalOp(op); }).wasInterrupted());
}

} // namespace vmesh
