//===- ControlOps.cpp - Branches and loops on tensors ---------------------===//

#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "Verification.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"

namespace vmesh {

LogicalResult YieldOp::verify() {
  if (isa_and_present<VMeshDialect>((*this)->getParentOp()->getDialect()))
    return success();
  return emitOpError() << "belongs in the region of a vmesh op; end a function with 'return'";
}

static LogicalResult verifyTies(ControlOpInterface op) {
  for (auto [index, tie] : llvm::enumerate(op.getTies())) {
    if (tie.sources.empty())
      continue;
    Type expected = dropPlacements(op->getResultTypes()[index]);
    SmallVector<Value, 2> values = tie.targets;
    for (OpOperand *source : tie.sources)
      values.push_back(source->get());
    for (Value value : values)
      if (failed(verifyPart(op, "every value #" + Twine(index), value, expected)))
        return failure();
  }
  return success();
}

LogicalResult IfOp::verifyRegions() {
  for (Region &region : (*this)->getRegions())
    if (failed(getYielded(region, /*inputs=*/{})))
      return failure();
  return failure(failed(verifyNdim(*this, "a condition", getCondition(), 0)) ||
                 failed(verifyTies(*this)));
}

std::optional<int64_t> IfOp::getTurns() { return 1; }

SmallVector<Tie> IfOp::getTies() {
  SmallVector<Tie> ties;
  for (OpResult result : getResults()) {
    Tie &tie = ties.emplace_back(Tie{{}, {result}});
    for (Region &region : (*this)->getRegions())
      tie.sources.push_back(&region.front().back().getOpOperand(result.getResultNumber()));
  }
  return ties;
}

LogicalResult WhileOp::verifyRegions() {
  if (getInputs().empty() || getInputs().size() != getNumResults() ||
      !getElementType(getInputs()[0]).isInteger(1) || (!getMasked() && getNdim(getInputs()[0]) > 0))
    return emitOpError()
           << "needs a tensor<i1> as its first operand, and a result for each operand";
  return failure(failed(getYielded(getRegion(), getInputs())) || failed(verifyTies(*this)));
}

std::optional<int64_t> WhileOp::getTurns() { return std::nullopt; }

SmallVector<Tie> WhileOp::getTies() {
  return llvm::map_to_vector(llvm::seq(getNumResults()), [&](unsigned index) {
    return Tie{{&(*this)->getOpOperand(index), &getBody()->back().getOpOperand(index)},
               {getBody()->getArgument(index), getResult(index)}};
  });
}

static RankedTensorType stack(int64_t count, Value each) {
  return RankedTensorType::Builder(dropPlacements(each.getType())).insertDim(count, 0);
}

/// What is yielded for each result that is stacked, and that result.
static auto listStacked(RepeatOp op) {
  return llvm::zip_equal(op.getBody()->back().getOperands().drop_front(op.getInputs().size()),
                         op.getResults().drop_front(op.getInputs().size()));
}

LogicalResult RepeatOp::verifyRegions() {
  if (getCount() < 0 || getCount() > kMaxElements) // repeat_c1
    return emitOpError() << "needs a count from 0 up to 2^48";
  Block &body = *getBody();
  if (body.getNumArguments() != getInputs().size() + 1 ||
      !isa<RankedTensorType, ShardedTensorType>(body.getArgument(0).getType()) ||
      dropPlacements(body.getArgument(0).getType()) !=
          RankedTensorType::get({}, IntegerType::get(getContext(), 64))) // repeat_c2
    return emitOpError()
           << "needs a region that takes a tensor<i64>, and then a value for each operand";
  if (getNumResults() < getInputs().size()) // repeat_c3
    return emitOpError() << "needs a result for each operand";
  if (failed(getYielded(getRegion(), body.getArguments())) || failed(verifyTies(*this)))
    return failure();
  for (auto [each, all] : listStacked(*this)) // repeat_c4
    if (failed(verifyPart(*this, "a stacked result", all, stack(getCount(), each))))
      return failure();
  return success();
}

OpOperand *RepeatOp::getDecider() { return nullptr; }

std::optional<int64_t> RepeatOp::getTurns() { return getCount(); }

SmallVector<Tie> RepeatOp::getTies() {
  SmallVector<Tie> ties = llvm::map_to_vector(llvm::seq(getNumOperands()), [&](unsigned index) {
    return Tie{{&(*this)->getOpOperand(index), &getBody()->back().getOpOperand(index)},
               {getBody()->getArgument(index + 1), getResult(index)}};
  });
  ties.push_back({{}, {getBody()->getArgument(0)}});
  return ties;
}

void RepeatOp::inferSizes(SizeInference &sizes) {
  for (auto [each, all] : listStacked(*this)) {
    sizes.give(all, 0, getCount());
    for (int64_t dim : llvm::seq(getNdim(each)))
      sizes.tie(all, dim + 1, each, dim);
  }
}

bool RepeatOp::lacksCoreForm() { return getNumResults() > getNumOperands(); }

/// Each stack is carried too, and a turn writes its row in place.
SmallVector<Value> RepeatOp::toCoreForm(Builder &b) {
  SmallVector<Value> inputs(getInputs());
  for (Value all : getResults().drop_front(getNumOperands()))
    inputs.push_back(Expr::full(b, getShape(all), getElementType(all), b.getI64IntegerAttr(0)));
  auto loop = RepeatOp::create(b, getResultTypes(), getCount(), inputs);
  loop.getRegion().takeBody(getRegion());
  Block &body = *loop.getBody();
  Builder inside(b.getLoc(), body.getTerminator());
  for (OpOperand &each : body.back().getOpOperands().drop_front(getNumOperands())) {
    Type type = stack(getCount(), each.get());
    SmallVector<int64_t> tableDims = {kNoDim};
    llvm::append_range(tableDims, llvm::seq(getNdim(each.get())));
    each.set(ScatterOp::create(inside, type, CombinerAttr(), each.get(),
                               body.addArgument(type, b.getLoc()), ValueRange(body.getArgument(0)),
                               tableDims, ArrayRef<int64_t>(),
                               /*unchecked=*/true));
  }
  return loop.getResults();
}

SmallVector<Value> RepeatOp::decompose(Builder &b) {
  Expr first = Expr::index(b, 0);
  SmallVector<Value> inputs = {first < getCount(), first};
  llvm::append_range(inputs, getInputs());
  auto loop = WhileOp::create(b, ValueRange(inputs).getTypes(), inputs, /*masked=*/false);
  note::add(loop, note::kTurns, getCountAttr());
  loop.getRegion().takeBody(getRegion());
  Block &body = *loop.getBody();
  body.insertArgument(0U, inputs[0].getType(), b.getLoc());
  Builder inside(b.getLoc(), body.getTerminator());
  Expr next = Expr(inside, body.getArgument(1)) + 1;
  body.back().insertOperands(0, {next < getCount(), next});
  return loop.getResults().drop_front(2);
}

SmallVector<Expr> repeat(Builder &b, int64_t count, ArrayRef<Expr> carried,
                         function_ref<SmallVector<Expr>(Expr, ArrayRef<Expr>)> step) {
  auto wrap = [&](ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return Expr(b, value); });
  };
  Region region;
  SmallVector<Type> types;
  {
    OpBuilder::InsertionGuard guard(b);
    Block *body = b.createBlock(&region);
    Expr turn(b, body->addArgument(RankedTensorType::get({}, b.getI64Type()), b.getLoc()));
    for (Value value : carried)
      body->addArgument(types.emplace_back(dropPlacements(value.getType())), b.getLoc());
    SmallVector<Expr> yielded = step(turn, wrap(body->getArguments().drop_front()));
    YieldOp::create(b, SmallVector<Value>(ArrayRef(yielded)));
    for (Value each : llvm::drop_begin(yielded, carried.size()))
      types.push_back(stack(count, each));
  }
  auto loop = RepeatOp::create(b, types, count, SmallVector<Value>(carried));
  loop.getRegion().takeBody(region);
  return wrap(loop.getResults());
}

LogicalResult rebuildControl(Builder &b, ControlOpInterface op, IRMapping &mapping,
                             function_ref<Type(Value)> getType,
                             function_ref<Value(OpOperand &)> getOperand,
                             function_ref<LogicalResult(Block &)> fill) {
  SmallVector<Value> operands = llvm::map_to_vector(op->getOpOperands(), getOperand);
  Operation *copy = b.cloneWithoutRegions(*op, mapping);
  copy->setOperands(operands);
  for (auto [result, original] : llvm::zip_equal(copy->getResults(), op->getResults()))
    result.setType(getType(original));

  OpBuilder::InsertionGuard guard(b);
  for (auto [region, original] : llvm::zip_equal(copy->getRegions(), op->getRegions())) {
    Block *block = b.createBlock(&region);
    for (Value argument : original.getArguments())
      mapping.map(argument, block->addArgument(getType(argument), argument.getLoc()));
    if (failed(fill(original.front())))
      return failure();
    b.setLoc(op.getLoc());
    YieldOp::create(b, llvm::map_to_vector(original.front().back().getOpOperands(), getOperand));
  }
  return success();
}

Expr isAnyTrue(Expr mask) {
  return mask.reduce(Combiner::Max, llvm::to_vector(llvm::seq(mask.ndim())));
}

ValueRange unmask(WhileOp loop, function_ref<Expr(Expr mask)> decide) {
  Builder b(loop.getLoc(), loop);
  SmallVector<Value> inputs = {decide(Expr(b, loop.getInputs()[0]))};
  llvm::append_range(inputs, loop.getInputs());
  auto plain = WhileOp::create(b, ValueRange(inputs).getTypes(), inputs, /*masked=*/false);
  plain.getRegion().takeBody(loop.getRegion());
  plain.getBody()->insertArgument(0U, inputs[0].getType(), b.getLoc());
  Operation *yield = plain.getBody()->getTerminator();
  b.setInsertionPoint(yield);
  yield->insertOperands(0, Value(decide(Expr(b, yield->getOperand(0)))));

  ValueRange results = plain.getResults().drop_front();
  loop.replaceAllUsesWith(results);
  loop.erase();
  return results;
}

} // namespace vmesh
