//===- Divergence.cpp - Which values differ by example --------------------===//
//
// A branch whose condition differs by example becomes both of its regions and a select. Such a loop
// becomes masked, and a select keeps the examples that are done. In both, whatever could be noticed
// is guarded by whether the example really is there: a check, a black box, and a loop, which might
// otherwise never end. All of this is still written for one example.
//
//===----------------------------------------------------------------------===//

#include "Divergence.h"

#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

#include "llvm/ADT/TypeSwitch.h"

namespace vmesh {

static bool isOpaque(Operation *op) {
  auto described = dyn_cast<SignatureOpInterface>(op);
  return described && described.getSignature().opaque;
}

static void findBatched(Block &block, DenseSet<Value> &batched) {
  auto isBatched = [&](Value value) { return batched.contains(value); };
  for (Operation &op : block) {
    auto control = dyn_cast<ControlOpInterface>(op);
    if (!control) {
      auto described = dyn_cast<SignatureOpInterface>(op);
      if (llvm::any_of(op.getOperands(), isBatched) ||
          (described && !isMemoryEffectFree(&op) && described.getSignature().alwaysBatched))
        batched.insert_range(op.getResults());
      continue;
    }
    for (size_t before = ~size_t{0}; std::exchange(before, batched.size()) != batched.size();) {
      for (Region &region : op.getRegions())
        findBatched(region.front(), batched);
      OpOperand *decider = control.getDecider();
      bool diverges = (decider && isBatched(decider->get())) ||
                      (isa<WhileOp>(op) && isBatched(op.getResult(0)));
      for (const Tie &tie : control.getTies())
        if (diverges ||
            llvm::any_of(tie.sources, [&](OpOperand *s) { return isBatched(s->get()); }))
          batched.insert_range(tie.targets);
    }
  }
}

/// The examples that are not active skip the loop's region, and get zeros.
static void guardBatchLoop(BatchLoopOp loop, Value active) {
  Builder b(loop.getLoc(), loop.getContext());
  SmallVector<Attribute> loops(loop.getLoops().getValue());
  loops.push_back(b.getArrayAttr({}));
  loop.getInputsMutable().append(active);
  loop.setLoopsAttr(b.getArrayAttr(loops));

  Block &body = *loop.getBody();
  auto types = llvm::to_vector(body.getTerminator()->getOperandTypes());
  b.setInsertionPointToStart(&body);
  auto branch =
      IfOp::create(b, types, body.addArgument(dropPlacements(active.getType()), b.getLoc()));
  Block *taken = b.createBlock(&branch.getThenRegion());
  taken->getOperations().splice(taken->end(), body.getOperations(), std::next(body.begin()),
                                body.end());
  b.createBlock(&branch.getElseRegion());
  YieldOp::create(b, llvm::map_to_vector(branch.getResults(), [&](Value result) -> Value {
                    return Expr::full(b, getShape(result), getElementType(result),
                                      b.getI64IntegerAttr(0));
                  }));
  b.setInsertionPointToEnd(&body);
  YieldOp::create(b, branch.getResults());
}

static void guard(Block &block, Value active) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    Builder b(op.getLoc(), &op);
    auto getFirst = [&] { return Expr(b, op.getOperand(0)); };
    TypeSwitch<Operation *>(isOpaque(&op) ? BatchLoopOp::wrap(&op) : &op)
        .Case([&](CheckOp) { op.setOperand(0, getFirst() | Expr(b, active).apply<NotOp>()); })
        .Case([&](WhileOp) { op.setOperand(0, getFirst() & Expr(b, active)); })
        .Case([&](BatchLoopOp loop) { guardBatchLoop(loop, active); })
        .Case([&](ControlOpInterface) {
          for (Region &region : op.getRegions())
            guard(region.front(), active);
        });
  }
}

static void flatten(IfOp branch) {
  Builder b(branch.getLoc(), branch);
  Expr condition(b, branch.getCondition());
  Block &taken = branch.getThenRegion().front(), &other = branch.getElseRegion().front();
  guard(taken, condition);
  guard(other, condition.apply<NotOp>());
  for (Block *block : {&taken, &other})
    branch->getBlock()->getOperations().splice(branch->getIterator(), block->getOperations(),
                                               block->begin(), std::prev(block->end()));
  for (auto [result, ifTrue, ifFalse] :
       llvm::zip_equal(branch.getResults(), taken.back().getOperands(), other.back().getOperands()))
    result.replaceAllUsesWith(select(condition, Expr(b, ifTrue), Expr(b, ifFalse)));
  branch.erase();
}

static void mask(WhileOp loop) {
  Block &body = *loop.getBody();
  guard(body, body.getArgument(0));
  Builder b(loop.getLoc(), body.getTerminator());
  for (auto [next, old] :
       llvm::zip_equal(body.getTerminator()->getOpOperands(), body.getArguments()))
    next.set(select(Expr(b, body.getArgument(0)), Expr(b, next.get()), Expr(b, old)));
  loop.setMasked(true);
}

/// Rewrites the outermost ops that need it. Guards batch more values, so the rest wait a round.
static bool rewriteDivergent(Block &block, const DenseSet<Value> &batched) {
  SmallVector<Operation *> divergent;
  block.walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto loop = dyn_cast<WhileOp>(op);
    bool diverges =
        loop ? !loop.getMasked() && batched.contains(loop.getResult(0))
             : (isa<IfOp>(op) || isOpaque(op)) &&
                   llvm::any_of(op->getOperands(), [&](Value v) { return batched.contains(v); });
    if (diverges)
      divergent.push_back(op);
    return diverges || isa<BatchLoopOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  for (Operation *op : divergent)
    TypeSwitch<Operation *>(op)
        .Case([](IfOp branch) { flatten(branch); })
        .Case([](WhileOp loop) { mask(loop); })
        .Default([](Operation *box) { BatchLoopOp::wrap(box); });
  return !divergent.empty();
}

DenseSet<Value> removeDivergence(VmapOp vmap) {
  Block &body = *vmap.getBody();
  DenseSet<Value> batched;
  do {
    batched.clear();
    for (auto [example, dim] : llvm::zip_equal(body.getArguments(), vmap.getInDims()))
      if (dim != kNoDim)
        batched.insert(example);
    findBatched(body, batched);
  } while (rewriteDivergent(body, batched));
  return batched;
}

} // namespace vmesh
