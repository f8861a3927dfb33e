//===- ControlOps.cpp - Branches and loops --------------------------------===//

#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "Evaluator.h"

namespace vmesh::reference {

static bool isAnyTrue(const Tensor &condition) {
  return llvm::any_of(llvm::seq(condition.getNumElements()),
                      [&](int64_t i) { return condition.get<uint64_t>(i) != 0; });
}

static LogicalResult evaluateIf(Evaluator &eval, IfOp op) {
  bool taken = isAnyTrue(eval.get(op.getCondition()));
  FailureOr<Tensors> results = eval.runRegion(taken ? op.getThenRegion() : op.getElseRegion(), {});
  if (failed(results))
    return failure();
  eval.bind(op.getOutputs(), *results);
  return success();
}

static LogicalResult evaluateWhile(Evaluator &eval, WhileOp op) {
  FailureOr<Tensors> carried = eval.getAll(op.getInputs());
  while (isAnyTrue(carried->front())) {
    carried = eval.runRegion(op.getRegion(), *carried);
    if (failed(carried))
      return failure();
  }
  eval.bind(op.getOutputs(), *carried);
  return success();
}

static LogicalResult evaluateRepeat(Evaluator &eval, RepeatOp op) {
  if (failed(eval.allocateResults(op)))
    return failure();
  Tensors results = eval.getAll(op.getOutputs()), carried = eval.getAll(op.getInputs());
  for (int64_t turn = 0; turn < op.getCount(); ++turn) {
    FailureOr<Tensor> number = eval.allocate(op, ArrayType{ElementType::I64, {}});
    if (failed(number))
      return failure();
    number->set(0, turn);
    Tensors arguments = {*number};
    arguments.append(carried);
    FailureOr<Tensors> yielded = eval.runRegion(op.getRegion(), arguments);
    if (failed(yielded))
      return failure();
    for (auto [index, each] : llvm::enumerate(*yielded)) {
      if (index < carried.size())
        carried[index] = each;
      else if (int64_t count = each.getNumElements())
        results[index].copy(turn * count, each, 0, count);
    }
  }
  eval.bind(op.getOutputs().take_front(carried.size()), carried);
  return success();
}

void addControlOps(OpTable &table) {
  table.addUnallocated<IfOp>(evaluateIf);
  table.addUnallocated<WhileOp>(evaluateWhile);
  table.addUnallocated<RepeatOp>(evaluateRepeat);
}

} // namespace vmesh::reference
