//===- RoutineOps.cpp - Calls of a GPU's libraries ------------------------===//

#include "KernelChecks.h"
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"

namespace vmesh::kernel {

static LogicalResult verifyRegion(Operation *op, TypeRange arguments) {
  Block &body = op->getRegion(0).front();
  if (body.getArgumentTypes() != arguments || body.empty() || !isa<EndOp>(body.back()) ||
      body.back().getOperandTypes() != op->getResultTypes())
    return op->emitOpError() << "needs a region that takes its tensors, and ends with its results";
  return success();
}

LogicalResult RoutineOp::verifyRegions() {
  return failure(failed(verifyTensorTypes(*this, getOperandTypes())) ||
                 failed(verifyTensorTypes(*this, getResultTypes())) ||
                 failed(verifyRegion(*this, getOperandTypes())));
}

RoutineCall LibraryOp::getCall() {
  FunctionType type = getCalleeType();
  RoutineCall call{getRoutine().str(), {}, type.getNumInputs(), getOptions().vec()};
  for (Type tensor : llvm::concat<const Type>(type.getInputs(), type.getResults()))
    call.tensors.push_back(toArrayType(tensor));
  return call;
}

LogicalResult LibraryOp::verifyRegions() {
  if (failed(verifyBuffersOfCall(*this, getCalleeType())))
    return failure();
  if (!getCall().findForm())
    return emitOpError() << "has a name, tensors or options that fit no routine";
  return verifyRegion(*this, {});
}

} // namespace vmesh::kernel
