//===- ElementwiseOps.cpp - What all the elementwise ops share ------------===//

#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/ReductionOps.h"
#include "vmesh/Dialect/VMesh/IR/ShapeOps.h"

namespace vmesh::elementwise {

LogicalResult verify(Operation *op) {
  int64_t ndim = 0;
  for (Value operand : op->getOperands())
    ndim = std::max(ndim, getNdim(operand));
  if (failed(verifyNdim(op, "a result", op->getResult(0), ndim)))
    return failure();
  return verifyFactorSizes(op, getSignature(op, {}));
}

Signature getSignature(Operation *op, std::initializer_list<ArrayRef<unsigned>> linearSets) {
  SignatureBuilder sig(op);
  Value result = op->getResult(0);
  for (int64_t dim : llvm::seq(getNdim(result))) {
    auto alignedDim = [&](Value operand) { return dim - getNdim(result) + getNdim(operand); };
    auto isLong = [&](Value operand) {
      return alignedDim(operand) >= 0 && getShape(operand)[alignedDim(operand)] != 1;
    };
    bool stretches = llvm::any_of(op->getOperands(), isLong);
    sig.parallel().result(0, dim);
    for (auto [index, operand] : llvm::enumerate(op->getOperands()))
      if (stretches ? isLong(operand) : alignedDim(operand) >= 0)
        sig.operand(index, alignedDim(operand));
  }
  // Rounding each part of a sum to 16 bits would lose too much.
  if (!isHalfWidthFloat(getElementType(result)))
    for (ArrayRef<unsigned> set : linearSets)
      sig.linearIn(set);
  return sig.build();
}

bool broadcasts(Operation *op) {
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    return getShape(operand) != getShape(op->getResult(0));
  });
}

Operation *broadcastOperands(Builder &b, Operation *op) {
  Value result = op->getResult(0);
  OpRebuild rebuilt{b, {}, {dropPlacements(result.getType())}};
  for (Value operand : op->getOperands())
    rebuilt.operands.push_back(Expr(b, operand).broadcastTo(getShape(result)));
  return rebuilt.clone(op);
}

SmallVector<ComplexExpr, 2> splitOperands(Builder &b, Operation *op) {
  return llvm::map_to_vector<2>(op->getOperands(),
                                [&](Value operand) { return ComplexExpr::split(b, operand); });
}

void checkDivisor(Builder &b, Operation *division) {
  Expr divisor(b, division->getOperand(1));
  CheckOp::create(b, divisor.compare(Predicate::Ne, 0), divisor.cast(b.getI64Type()),
                  ("'" + division->getName().getStringRef() + "' divides by zero").str());
}

Value emit(ElementwiseOpInterface op, ElementEmitter &emitter, ValueRange index) {
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(emitter.read(operand, index));
  Builder &b = emitter.getBuilder();
  return scalar::round(b, op.computeScalar(b, operands), getElementType(op->getResult(0)));
}

bool isShare(DivOp op, BoundsOf of) {
  auto spread = op.getRhs().getDefiningOp<BroadcastOp>();
  if (!spread)
    return false;
  // The dims of size one that `keepdim` adds make no difference.
  auto dropUnits = [](ArrayRef<int64_t> shape, ArrayRef<int64_t> dims) {
    SmallVector<int64_t> kept;
    for (auto [size, dim] : llvm::zip_equal(shape, dims))
      if (size != 1)
        kept.push_back(dim);
    return kept;
  };
  Value total = spread.getInput();
  if (auto reshape = total.getDefiningOp<ReshapeOp>())
    total = reshape.getInput();
  auto sum = total.getDefiningOp<ReduceOp>();
  if (!sum || sum.getCombiner() != Combiner::Sum || sum.getInput() != op.getLhs())
    return false;
  auto others = llvm::to_vector(llvm::seq(getNdim(op)));
  llvm::erase_if(others, [&](int64_t dim) { return llvm::is_contained(sum.getDims(), dim); });
  return dropUnits(getShape(sum), others) ==
             dropUnits(getShape(spread.getInput()), spread.getDims()) &&
         of(op.getLhs()).low >= 0;
}

} // namespace vmesh::elementwise
