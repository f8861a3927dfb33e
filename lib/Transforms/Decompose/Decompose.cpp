//===- Decompose.cpp - Rewrite the program in core ops --------------------===//
//
// Before: any module that verifies.
// After:  only core ops are left, and none is random. Only arguments and the results of
//         redistribute have sharded types.
//
// 1. Check the program.
// 2. Fold each example's index into the keys under `randomness = different`.
// 3. Turn each sharded type that is written on a value into a redistribute.
// 4. Open each local_map.
// 5. Decompose, until no op wants to be.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Transforms/Decompose/Decompose.h"

#include "Checks.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"
#include "vmesh/Passes.h"

namespace vmesh {

#define GEN_PASS_DEF_DECOMPOSEPASS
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

/// The ops that a decomposition builds come next in the block, and are decomposed in their turn.
static void decomposeOps(Block &block) {
  for (auto position = block.begin(); position != block.end();) {
    Operation *op = &*position++;
    for (Region &region : op->getRegions())
      for (Block &inner : region)
        decomposeOps(inner);
    auto composite = dyn_cast<DecomposableOpInterface>(op);
    if (!composite || !composite.needsDecomposition())
      continue;
    Builder b(op->getLoc(), &block, position);
    for (auto [result, value] : llvm::zip_equal(op->getResults(), composite.decompose(b)))
      result.replaceAllUsesWith(Expr(b, value).withType(result.getType()));
    position = std::next(op->getIterator());
    op->erase();
  }
}

LogicalResult decomposeProgram(ModuleOp module) {
  if (failed(checkProgram(module, /*implicitReplication=*/false)))
    return failure();
  for (func::FuncOp function : getGlobalFunctions(module)) {
    function.walk<WalkOrder::PreOrder>(foldExampleIndexIntoKeys);
    function.walk(extractConstraints);
    function.walk(openLocalMap);
  }
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    for (Block &block : function.getBody())
      decomposeOps(block);
  return success();
}

namespace {

struct DecomposePass : impl::DecomposePassBase<DecomposePass> {
  void runOnOperation() override {
    if (failed(decomposeProgram(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace vmesh
