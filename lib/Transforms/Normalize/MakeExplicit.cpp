//===- MakeExplicit.cpp - Say with ops what types and regions say ---------===//
//
// Before: the rules are checked.
// After:  no vmap has `randomness = different`, and no local_map is left. Only arguments and the
//         results of redistribute have sharded types.
//
// 1. Fold each example's index into the keys under `randomness = different`.
// 2. Turn each sharded type that is written on a value into a redistribute.
// 3. Open each local_map.
//
//===----------------------------------------------------------------------===//

#include "OpenLocalMap.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Dialect/VMesh/IR/PlacementOps.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Check/Requirements.h"

namespace vmesh {

#define GEN_PASS_DEF_MAKEEXPLICITPASS
#include "vmesh/Passes.h.inc"

/// Maps the vmap over an arange as well. Its random ops are then plain functions of a key that
/// differs by example, and `same` is all that is left to do.
static void foldExampleIndexIntoKeys(VmapOp vmap) {
  if (vmap.getRandomness() != Randomness::Different)
    return;
  Builder b(vmap.getLoc(), vmap);
  vmap.setRandomness(Randomness::Same);
  vmap.getInputsMutable().append(Value(Expr::arange(b, vmap.getBatchSize())));
  SmallVector<int64_t> inDims(vmap.getInDims());
  inDims.push_back(0);
  vmap.setInDims(inDims);
  Value index = vmap.getBody()->addArgument(RankedTensorType::get({}, b.getI64Type()), b.getLoc());

  vmap.walk([&](RandomOpInterface random) {
    Builder at(random.getLoc(), random);
    OpOperand &key = random.getKeyMutable();
    key.set(Expr(at, key.get()).apply<FoldInOp>(Expr(at, index)));
  });
}

static void extractConstraint(Builder &b, Value value) {
  auto type = dyn_cast<ShardedTensorType>(value.getType());
  if (!type)
    return;
  value.setType(dropPlacements(type));
  b.setInsertionPointAfterValue(value);
  Value constrained = Expr(b, value).withType(type);
  value.replaceAllUsesExcept(constrained, constrained.getDefiningOp());
}

static void extractConstraints(Operation *op) {
  if (isa<RedistributeOp, func::FuncOp>(op))
    return;
  Builder b(op->getLoc(), op->getContext());
  for (Value result : op->getResults())
    extractConstraint(b, result);
  for (Region &region : op->getRegions())
    for (Value argument : region.getArguments())
      extractConstraint(b, argument);
}

namespace {

struct MakeExplicitPass : impl::MakeExplicitPassBase<MakeExplicitPass> {
  void runOnOperation() override {
    if (failed(requireChecked(getOperation())))
      return signalPassFailure();
    for (func::FuncOp function : getGlobalFunctions(getOperation())) {
      function.walk<WalkOrder::PreOrder>(foldExampleIndexIntoKeys);
      function.walk(extractConstraints);
      function.walk(openLocalMap);
    }
  }
};

} // namespace
} // namespace vmesh
