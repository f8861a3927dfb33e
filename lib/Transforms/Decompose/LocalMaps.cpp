//===- LocalMaps.cpp - Check per-rank code, and open it into its function -===//
//
// A local_map becomes its region, between to_local and from_local. Batching and propagation then
// see its ops like any others, which is how the axes that it does not name stay automatic.
//
//===----------------------------------------------------------------------===//

#include "Checks.h"
#include "vmesh/Dialect/Comm/IR/CommOps.h"

#include "mlir/Transforms/RegionUtils.h"

namespace vmesh {

/// The axes of the local_maps around `op`, opened or not.
static AxisSet getLocalAxes(Operation *op) {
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

void openLocalMap(LocalMapOp map) {
  Builder b(map.getLoc(), map);
  Block &body = *map.getBody();
  MeshOp mesh = lookupMesh(map, map.getMeshAttr());
  body.walk([&](GroupOpInterface op) {
    if (isa_and_present<comm::CommDialect>(op->getDialect()))
      op->setAttr(comm::kLocalAxesAttr, mesh.getAxisNames(getLocalAxes(op)));
  });

  auto toLocal = [&](Value global, Type type, ArrayRef<Placement> placements) -> Value {
    return ToLocalOp::create(b, type, global, map.getMesh(), map.getAxes(), placements);
  };
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(map.getRegion(), captured);
  for (Value outer : captured) {
    Value whole = toLocal(outer, dropPlacements(outer.getType()), Placements(map.getAxes().size()));
    replaceAllUsesInRegionWith(outer, whole, map.getRegion());
  }
  for (auto [local, global, list] :
       llvm::zip_equal(body.getArguments(), map.getInputs(), map.getInPlacements()))
    local.replaceAllUsesWith(
        toLocal(global, local.getType(), cast<PlacementsAttr>(list).getValue()));

  map->getBlock()->getOperations().splice(map->getIterator(), body.getOperations(), body.begin(),
                                          std::prev(body.end()));
  for (auto [global, local, list] :
       llvm::zip_equal(map.getResults(), body.back().getOperands(), map.getOutPlacements()))
    global.replaceAllUsesWith(FromLocalOp::create(b, global.getType(), local, map.getMesh(),
                                                  map.getAxes(),
                                                  cast<PlacementsAttr>(list).getValue()));
  map.erase();
}

} // namespace vmesh
