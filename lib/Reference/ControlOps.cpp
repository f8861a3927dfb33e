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

void addControlOps(OpTable &table) {
  table.addUnallocated<IfOp>(evaluateIf);
  table.addUnallocated<WhileOp>(evaluateWhile);
}

} // namespace vmesh::reference
