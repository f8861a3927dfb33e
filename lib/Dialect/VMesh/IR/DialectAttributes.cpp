//===- DialectAttributes.cpp - The vmesh.* attributes of a function -------===//

#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Dialect/VMesh/IR/MeshOps.h"
#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace vmesh {

bool isLowered(func::FuncOp function) {
  return llvm::any_of(function->getDiscardableAttrs(), [](NamedAttribute attribute) {
    return attribute.getName().strref().starts_with("kernel.");
  });
}

SmallVector<func::FuncOp> getGlobalFunctions(ModuleOp module) {
  return llvm::filter_to_vector(llvm::to_vector(module.getOps<func::FuncOp>()), [](func::FuncOp f) {
    return !f.isExternal() && !f->hasAttr(kPerRankAttr) && !isLowered(f);
  });
}

FunctionType getGlobalType(func::FuncOp function) {
  auto mesh = function->getAttrOfType<FlatSymbolRefAttr>(kPerRankAttr);
  auto resolve = [&](Attribute given, Type local) -> Type {
    if (given)
      return cast<TypeAttr>(given).getValue();
    if (!mesh)
      return local;
    Placements replicated(lookupMesh(function, mesh).getAxisSizes().size());
    return ShardedTensorType::get(local, mesh, replicated);
  };
  SmallVector<Type> inputs, results;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    inputs.push_back(resolve(function.getArgAttr(index, kGlobalTypeAttr), type));
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    results.push_back(resolve(function.getResultAttr(index, kGlobalTypeAttr), type));
  return FunctionType::get(function.getContext(), inputs, results);
}

static LogicalResult emitUnknown(Operation *op, NamedAttribute attribute, StringRef known) {
  return op->emitOpError() << "has the attribute '" << attribute.getName().strref() << " = "
                           << attribute.getValue() << "', and vmesh knows only " << known;
}

/// A rank's buffer must be exactly as large as the runtime will make it.
static LogicalResult verifyGlobalType(Operation *op, NamedAttribute attribute, Type local) {
  auto typeAttr = dyn_cast<TypeAttr>(attribute.getValue());
  auto global = typeAttr ? dyn_cast<ShardedTensorType>(typeAttr.getValue()) : nullptr;
  if (!global || global.getMesh() != op->getAttr(kPerRankAttr))
    return op->emitOpError() << "needs each '" << kGlobalTypeAttr
                             << "' to be a !vmesh.tensor on the mesh that '" << kPerRankAttr
                             << "' names";
  if (failed(verifyTensorTypes(op, global)))
    return failure();
  if (hasUnknownSize(global))
    return op->emitOpError() << "needs all the sizes of each '" << kGlobalTypeAttr << "'";
  ShardGeometry geometry(lookupMesh(op, global.getMesh()).getShape(), global.getShape(),
                         global.getPlacements());
  Type expected = RankedTensorType::get(geometry.getPaddedShape(), global.getElementType());
  if (isa<RankedTensorType>(local) && local != expected)
    return op->emitOpError() << "has the type " << local << " for a shard of " << global
                             << ", which is " << expected;
  return success();
}

LogicalResult VMeshDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  auto mesh = dyn_cast<FlatSymbolRefAttr>(attribute.getValue());
  if (auto function = dyn_cast<func::FuncOp>(op);
      function && function.isExternal() && attribute.getName() == CustomCallOp::kTakesBatchesAttr &&
      isa<UnitAttr>(attribute.getValue()))
    return success();
  if (attribute.getName() != kPerRankAttr || !mesh || !isa<FunctionOpInterface>(op))
    return emitUnknown(op, attribute,
                       "'vmesh.per_rank = @mesh', on a function, and 'vmesh.takes_batches', on one "
                       "with no body");
  if (!lookupMesh(op, mesh))
    return op->emitOpError() << "uses the mesh " << mesh << ", which the module does not define";
  return success();
}

static LogicalResult verifyDonee(FunctionOpInterface function, unsigned argument,
                                 IntegerAttr result) {
  if (result.getType().isSignlessInteger(64) && result.getValue().ult(function.getNumResults()))
    return success();
  return function.emitOpError() << "donates argument #" << argument << " to result " << result
                                << ", but has " << function.getNumResults() << " result(s)";
}

static LogicalResult verifyChosen(FunctionOpInterface function, unsigned argument,
                                  FlatSymbolRefAttr mesh) {
  if (!lookupMesh(function, mesh))
    return function.emitOpError() << "uses the mesh " << mesh
                                  << ", which the module does not define";
  if (isa<ShardedTensorType>(function.getArgumentTypes()[argument]))
    return function.emitOpError() << "leaves the placements of argument #" << argument
                                  << " to the compiler, but its type has some; give it a builtin "
                                     "tensor type";
  if (mesh != getMeshNamedBy(function))
    return function.emitOpError() << "places its arguments on two meshes; use one";
  return success();
}

LogicalResult VMeshDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned argument,
                                                     NamedAttribute attribute) {
  StringRef name = attribute.getName();
  if (name == kGlobalTypeAttr)
    return verifyGlobalType(op, attribute,
                            cast<FunctionOpInterface>(op).getArgumentTypes()[argument]);
  if (auto result = dyn_cast<IntegerAttr>(attribute.getValue()); result && name == kDonateAttr)
    return verifyDonee(cast<FunctionOpInterface>(op), argument, result);
  if ((name == kDonateAttr || name == kImplicitReplicationAttr) &&
      isa<UnitAttr>(attribute.getValue()))
    return success();
  if (auto mesh = dyn_cast<FlatSymbolRefAttr>(attribute.getValue());
      mesh && name == kChoosePlacementsAttr)
    return verifyChosen(cast<FunctionOpInterface>(op), argument, mesh);
  return emitUnknown(op, attribute,
                     "'vmesh.donate', 'vmesh.implicit_replication' and "
                     "'vmesh.choose_placements = @mesh' there");
}

LogicalResult VMeshDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned result,
                                                        NamedAttribute attribute) {
  Type type = cast<FunctionOpInterface>(op).getResultTypes()[result];
  if (attribute.getName() == kGlobalTypeAttr)
    return verifyGlobalType(op, attribute, type);
  return emitUnknown(op, attribute, "'vmesh.global_type' there");
}

} // namespace vmesh
