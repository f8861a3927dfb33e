//===- DeferRounding.cpp - Add products before they are rounded -----------===//
//
// Before and after: each op is in its core form, and placements are not chosen yet.
//
// The gradient of an input that feeds several layers is a sum of products. The parts of a product
// that ranks share must be added up before it is rounded, which takes a collective for each. If
// only the total is rounded, one serves all. That is no less accurate. f16 is left alone, since
// there a term may overflow where the total does not.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Check/Requirements.h"
#include "vmesh/Transforms/Normalize/Simplify.h"

namespace vmesh {

#define GEN_PASS_DEF_DEFERROUNDINGPASS
#include "vmesh/Passes.h.inc"

namespace {

class Rounding {
public:
  bool defer(AddOp add) {
    if (!getElementType(add).isBF16() || !isTransparent(add) ||
        !llvm::all_of(add->getOperands(), [&](Value term) { return isRoundedSum(term); }))
      return false;
    Builder b(add.getLoc(), add);
    Expr sum = widen(b, add.getLhs()) + widen(b, add.getRhs());
    sums.insert(sum);
    add.replaceAllUsesWith(Value(sum.cast(getElementType(add))));
    add.erase();
    return true;
  }

private:
  bool isRoundedSum(Value value) const {
    Operation *op = value.getDefiningOp();
    if (!op || !value.hasOneUse() || !isTransparent(value))
      return false;
    if (isa<ViewOpInterface>(op))
      return getNumElements(value) == getNumElements(op->getOperand(0)) &&
             isRoundedSum(op->getOperand(0));
    auto cast = dyn_cast<CastOp>(op);
    return cast && getElementType(cast.getInput()).isF32() &&
           (sums.contains(cast.getInput()) ||
            getRoleOf(cast.getInput().getDefiningOp()) == Role::Product);
  }

  static Expr widen(Builder &b, Value value) {
    Operation *op = value.getDefiningOp();
    if (isa<CastOp>(op))
      return {b, op->getOperand(0)};
    OpRebuild wide{
        b, {widen(b, op->getOperand(0))}, {RankedTensorType::get(getShape(value), b.getF32Type())}};
    return {b, wide.clone(op)->getResult(0)};
  }

  DenseSet<Value> sums;
};

struct DeferRoundingPass : impl::DeferRoundingPassBase<DeferRoundingPass> {
  void runOnOperation() override {
    if (failed(requireCore(getOperation())))
      return signalPassFailure();
    for (func::FuncOp function : getGlobalFunctions(getOperation())) {
      FlatSymbolRefAttr mesh = findMeshWithin(function);
      if (!mesh || lookupMeshShape(function, mesh).getNumRanks() == 1)
        continue;
      Rounding rounding;
      bool changed = false;
      function.walk([&](AddOp add) {
        // A factored sum must keep the ops that it is multiplied out from.
        if (add->getParentWithTrait<OpTrait::IsIsolatedFromAbove>() == function)
          changed |= rounding.defer(add);
      });
      if (changed)
        simplify(function);
    }
  }
};

} // namespace
} // namespace vmesh
