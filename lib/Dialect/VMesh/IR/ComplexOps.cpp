//===- ComplexOps.cpp - Complex numbers and their parts -------------------===//

#include "vmesh/Dialect/VMesh/IR/ComplexOps.h"
#include "Forwarding.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"

namespace vmesh {

ComplexExpr ComplexExpr::split(Builder &b, Value tensor) {
  if (!isComplex(tensor)) {
    Expr real(b, tensor);
    return {real, Expr::full(b, real.shape(), real.element(), b.getI64IntegerAttr(0))};
  }
  Type part = getPartType(getElementType(tensor));
  return {Expr::create(RealOp::getOperationName(), Expr(b, tensor), part),
          Expr::create(ImagOp::getOperationName(), Expr(b, tensor), part)};
}

Value ComplexExpr::join() const {
  return Expr::create(ComplexOp::getOperationName(), {re, im}, ComplexType::get(re.element()));
}

LogicalResult ComplexOp::verify() { return elementwise::verify(*this); }
Signature ComplexOp::getSignature() { return elementwise::getSignature(*this, {{0, 1}}); }
bool ComplexOp::lacksCoreForm() { return elementwise::broadcasts(*this); }
SmallVector<Value> ComplexOp::toCoreForm(Builder &b) {
  return elementwise::broadcastOperands(b, *this)->getResults();
}

static LogicalResult takePartOfPair(Operation *op, unsigned part, PatternRewriter &rewriter) {
  auto pair = op->getOperand(0).getDefiningOp<ComplexOp>();
  if (!pair || !isTransparent(pair) || pair.lacksCoreForm())
    return failure();
  return forwardInput(rewriter, op, pair.getOperand(part));
}

LogicalResult RealOp::verify() { return elementwise::verify(*this); }
Signature RealOp::getSignature() { return elementwise::getSignature(*this, {{0U}}); }
LogicalResult RealOp::canonicalize(RealOp op, PatternRewriter &rewriter) {
  return takePartOfPair(op, 0, rewriter);
}

LogicalResult ImagOp::verify() { return elementwise::verify(*this); }
Signature ImagOp::getSignature() { return elementwise::getSignature(*this, {{0U}}); }
LogicalResult ImagOp::canonicalize(ImagOp op, PatternRewriter &rewriter) {
  return takePartOfPair(op, 1, rewriter);
}

LogicalResult ConjOp::verify() { return elementwise::verify(*this); }
Signature ConjOp::getSignature() { return elementwise::getSignature(*this, {{0U}}); }
SmallVector<Value> ConjOp::toCoreForm(Builder &b) {
  auto [re, im] = ComplexExpr::split(b, getInput());
  return {ComplexExpr{re, im.apply<NegOp>()}.join()};
}

} // namespace vmesh
