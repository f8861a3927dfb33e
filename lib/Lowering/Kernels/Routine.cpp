//===- Routine.cpp - Building a call of a GPU's library -------------------===//

#include "Routine.h"

#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Dialect/VMesh/IR/Einsum.h"

namespace vmesh {

Exprs callRoutine(StringRef name, ArrayRef<double> options, double flops, ArrayRef<Expr> operands,
                  function_ref<Exprs(ArrayRef<Expr>)> define) {
  Builder &b = operands.front().getBuilder();
  Region region;
  Operation *end = nullptr;
  {
    OpBuilder::InsertionGuard guard(b);
    Block *body = b.createBlock(&region);
    Exprs arguments;
    for (Value operand : operands)
      arguments.emplace_back(b, body->addArgument(operand.getType(), b.getLoc()));
    end = kernel::EndOp::create(b, SmallVector<Value>(ArrayRef(define(arguments))));
  }
  auto op = kernel::RoutineOp::create(b, end->getOperandTypes(), b.getStringAttr(name),
                                      b.getDenseF64ArrayAttr(options), SmallVector<Value>(operands),
                                      b.getF64FloatAttr(flops));
  op.getRegion().takeBody(region);
  return llvm::map_to_vector(op.getResults(), [&](Value result) { return Expr(b, result); });
}

Expr reorder(Expr x, StringRef letters, StringRef wanted) {
  auto shape = llvm::map_to_vector(locateLetters(wanted, letters),
                                   [&](int64_t dim) { return x.shape()[dim]; });
  return x.broadcast(shape, locateLetters(letters, wanted));
}

} // namespace vmesh
