//===- ScfRules.cpp - Branches and loops as vmesh.if and vmesh.while ------===//

#include "Importer.h"
#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace vmesh::upstream {

/// Each scf.while doubles what its `before` region holds.
constexpr int kMaxNestedConditions = 8;

static SmallVector<Value> toValues(ArrayRef<Expr> exprs) { return {exprs.begin(), exprs.end()}; }

static Exprs toExprs(Builder &b, ValueRange values) {
  return llvm::map_to_vector<2>(values, [&](Value value) { return Expr(b, value); });
}

/// Gives `region` a block with arguments like `models`, which yields what `build` makes of them.
static LogicalResult fillRegion(Builder &b, Region &region, ValueRange models,
                                function_ref<Imported(ValueRange)> build) {
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&region, {}, models.getTypes(),
                               SmallVector<Location>(models.size(), b.getLoc()));
  Imported yielded = build(block->getArguments());
  if (failed(yielded))
    return failure();
  YieldOp::create(b, toValues(*yielded));
  return success();
}

/// The first of `initial` is the condition.
static Imported buildLoop(Builder &b, ArrayRef<Expr> initial,
                          function_ref<Imported(ValueRange)> buildTurn) {
  SmallVector<Value> inputs = toValues(initial);
  auto loop = WhileOp::create(b, ValueRange(inputs).getTypes(), inputs, /*masked=*/false);
  if (failed(fillRegion(b, loop.getRegion(), inputs, buildTurn)))
    return failure();
  return toExprs(b, loop.getResults().drop_front());
}

static Imported importIf(Importer &importer, scf::IfOp op, ArrayRef<Expr> x) {
  Builder &b = importer.getBuilder();
  auto branch = IfOp::create(b, llvm::map_to_vector(op.getResultTypes(), importType), Value(x[0]));
  for (auto [from, to] : llvm::zip_equal(op->getRegions(), branch->getRegions())) {
    auto copy = [&](ValueRange) -> Imported {
      return from.empty() ? Exprs() : importer.inlineCopy(from.front(), {});
    };
    if (failed(fillRegion(b, to, {}, copy)))
      return failure();
  }
  return toExprs(b, branch.getResults());
}

static Imported importFor(Importer &importer, scf::ForOp op, ArrayRef<Expr> x) {
  Builder &b = importer.getBuilder();
  auto view = op.getUnsignedCmp() ? asUnsigned : asSigned;
  Expr first = view(x[0]), end = view(x[1]), step = view(x[2]);
  std::optional<APInt> knownStep = op.getConstantStep();
  if (!knownStep || !knownStep->isStrictlyPositive())
    emitCheck(op, step.compare(Predicate::Gt, 0), step, "needs a positive step, but got {}");

  Exprs initial = {first < end, first};
  llvm::append_range(initial, x.drop_front(op.getNumControlOperands()));
  Imported results = buildLoop(b, initial, [&](ValueRange carried) -> Imported {
    Expr counter(b, carried[1]);
    SmallVector<Value> arguments = {wrap(counter, x[0].element())};
    llvm::append_range(arguments, carried.drop_front(2));
    Imported yielded = importer.inlineCopy(*op.getBody(), arguments);
    if (failed(yielded))
      return failure();
    // The next count may overflow. The distance that is left, taken as unsigned, cannot.
    Expr left = asUnsigned(end - counter);
    Exprs next = {asUnsigned(step) < left, counter + step};
    llvm::append_range(next, *yielded);
    return next;
  });
  if (failed(results))
    return failure();
  if (std::optional<APInt> turns = op.getStaticTripCount(); turns && turns->getActiveBits() < 63)
    note::add(Value(results->front()).getDefiningOp(), note::kTurns,
              b.getI64IntegerAttr(static_cast<int64_t>(turns->getZExtValue())));
  results->erase(results->begin());
  return results;
}

static int countNestedConditions(Operation *op) {
  int deepest = 0;
  for (Region &region : op->getRegions()) {
    bool isCondition = isa<scf::WhileOp>(op) && region.getRegionNumber() == 0;
    for (Operation &inner : region.getOps())
      deepest = std::max(deepest, countNestedConditions(&inner) + isCondition);
  }
  return deepest;
}

/// `before` runs once ahead of the loop, and again at the end of each turn.
static Imported importWhile(Importer &importer, scf::WhileOp op, ArrayRef<Expr> x) {
  if (countNestedConditions(op) > kMaxNestedConditions)
    return op.emitOpError() << "nests more than " << kMaxNestedConditions
                            << " loops in their conditions; move them into the 'do' regions";
  Imported initial = importer.inlineCopy(*op.getBeforeBody(), toValues(x));
  if (failed(initial))
    return failure();
  return buildLoop(importer.getBuilder(), *initial, [&](ValueRange carried) -> Imported {
    Imported yielded = importer.inlineCopy(*op.getAfterBody(), carried.drop_front());
    if (failed(yielded))
      return failure();
    return importer.inlineCopy(*op.getBeforeBody(), toValues(*yielded));
  });
}

static Imported importExecuteRegion(Importer &importer, scf::ExecuteRegionOp op, ArrayRef<Expr>) {
  if (!op.getRegion().hasOneBlock() || !isa<scf::YieldOp>(op.getRegion().front().back()))
    return op.emitOpError() << "cannot be imported with branches; use scf.if and scf.while";
  return importer.inlineCopy(op.getRegion().front(), {});
}

void addScfRules(RuleTable &rules) {
  rules.addDefault("scf", refuse("use vmesh.vmap or scf.for"));
  rules.add<scf::IndexSwitchOp>(refuse("use a chain of scf.if"));
  rules.add(importExecuteRegion);
  rules.add(importFor);
  rules.add(importIf);
  rules.add(importWhile);
}

} // namespace vmesh::upstream
