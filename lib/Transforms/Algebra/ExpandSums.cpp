//===- ExpandSums.cpp - Compute each factored sum, check it, and repair it ===//
//
// Before: each function is one rank's program, or has no mesh.
// After:  it holds no factored sum.
//
// 1. Multiply the sum out as a polynomial, and build each term in its cheapest order.
// 2. Build the checks that say where that may be less accurate than the sum as it is written.
// 3. Build a loop that computes those parts again.
//
// This comes after partitioning so that a rank judges its own shard, and asks no other.
//
//===----------------------------------------------------------------------===//

#include "Accuracy.h"
#include "Repair.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Normalize/Simplify.h"

namespace vmesh {

#define GEN_PASS_DEF_EXPANDSUMSPASS
#include "vmesh/Passes.h.inc"

namespace algebra {

static SmallVector<Value> expand(FactoredSumOp op) {
  Builder b(op.getLoc(), op);
  Value old = op.getResult(0);
  if (!sums(getRole(op.getBody()->getTerminator()->getOperand(0).getDefiningOp())))
    return op.decompose(b);
  std::optional<Polynomial> polynomial = multiplyOut(b, op);
  if (std::optional<Evaluation> evaluation =
          polynomial ? evaluate(b, *polynomial, getElementType(old)) : std::nullopt) {
    Verdict verdict = judge(b, *polynomial, *evaluation);
    return {repair(b, op, evaluation->sum, polynomial->indices, verdict.doubts), verdict.cancelled};
  }
  // It has no cheaper order, and so all of it is in doubt.
  Expr all = Expr::full(b, {}, b.getI1Type(), b.getI64IntegerAttr(1));
  Expr zeros = Expr(b, old).scalar(0).broadcastTo(getShape(old));
  return {repair(b, op, zeros, IndexTable().addShape(getShape(old)), Atom{all, {}}),
          all.broadcastTo(getShape(old))};
}

} // namespace algebra

namespace {

struct ExpandSumsPass : impl::ExpandSumsPassBase<ExpandSumsPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      SmallVector<FactoredSumOp> sums;
      function.walk([&](FactoredSumOp op) { sums.push_back(op); });
      if (sums.empty())
        continue;
      if (!function->hasAttr(kPerRankAttr) && findMeshWithin(function)) {
        sums.front().emitOpError() << "works on global tensors; run --vmesh-partition first";
        return signalPassFailure();
      }
      for (FactoredSumOp op : sums) {
        op.replaceAllUsesWith(ValueRange(algebra::expand(op)).take_front(op.getNumResults()));
        op.erase();
      }
      simplify(function);
    }
  }
};

} // namespace
} // namespace vmesh
