//===- ControlOps.cpp - Branches and loops on tensors ---------------------===//

#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "Verification.h"

namespace vmesh {

LogicalResult YieldOp::verify() {
  if (isa_and_present<VMeshDialect>((*this)->getParentOp()->getDialect()))
    return success();
  return emitOpError() << "belongs in the region of a vmesh op; end a function with 'return'";
}

static LogicalResult verifyTies(ControlOpInterface op) {
  for (auto [index, tie] : llvm::enumerate(op.getTies())) {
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
