//===- OpenLocalMap.cpp - A local_map as ops of its function --------------===//
//
// A local_map becomes its region, between to_local and from_local. Batching and propagation then
// see its ops like any others, which is how the axes that it does not name stay automatic.
//
//===----------------------------------------------------------------------===//

#include "OpenLocalMap.h"

#include "vmesh/Dialect/Comm/IR/CommOps.h"
#include "vmesh/Transforms/Check/LocalCode.h"

#include "mlir/Transforms/RegionUtils.h"

namespace vmesh {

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
