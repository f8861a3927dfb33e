//===- NormalizationOps.cpp - Softmax and the norms, which work on one row at a time ===//

#include "vmesh/Dialect/VMesh/IR/NormalizationOps.h"
#include "DimAttributes.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/ReductionOps.h"

namespace vmesh {

//===----------------------------------------------------------------------===//
// softmax, log_softmax and cross_entropy
//===----------------------------------------------------------------------===//

/// Subtracts the maximum, so that exp cannot overflow.
static Expr shiftToZero(Expr x, int64_t dim) {
  return x - x.reduce(Combiner::Max, dim).broadcastAlong(x.shape(), dim);
}

static Expr logSumExp(Expr shifted, int64_t dim) {
  return shifted.apply<ExpOp>().reduce(Combiner::Sum, dim).apply<LogOp>();
}

static Signature describeRows(Operation *op, int64_t dim) {
  SignatureBuilder sig(op);
  sig.parallelInAll(getNdim(op->getResult(0)), dim);
  return sig.decomposed().operand(0, dim).result(0, dim).build();
}

// softmax_c1, softmax_c2
LogicalResult SoftmaxOp::verify() { return verifyAlongDim(*this); }
Signature SoftmaxOp::getSignature() { return describeRows(*this, getDim()); }
SmallVector<Value> SoftmaxOp::rebuild(const Batch &batch) { return rebuildWithDim(*this, batch); }
SmallVector<Value> SoftmaxOp::unmerge(const Unmerged &fine) { return unmergeWithDim(*this, fine); }
Bounds SoftmaxOp::getBounds(BoundsOf) { return {0, 1}; }

SmallVector<Value> SoftmaxOp::decompose(Builder &b) {
  Expr exp = shiftToZero(Expr(b, getInput()).widen(), getDim()).apply<ExpOp>();
  Expr total = exp.reduce(Combiner::Sum, getDim());
  return {(exp / total.broadcastAlong(exp.shape(), getDim())).cast(getElementType(*this))};
}

// log_softmax_c1, log_softmax_c2
LogicalResult LogSoftmaxOp::verify() { return verifyAlongDim(*this); }
Signature LogSoftmaxOp::getSignature() { return describeRows(*this, getDim()); }
SmallVector<Value> LogSoftmaxOp::rebuild(const Batch &batch) {
  return rebuildWithDim(*this, batch);
}
SmallVector<Value> LogSoftmaxOp::unmerge(const Unmerged &fine) {
  return unmergeWithDim(*this, fine);
}

SmallVector<Value> LogSoftmaxOp::decompose(Builder &b) {
  Expr x = shiftToZero(Expr(b, getInput()).widen(), getDim());
  return {
      (x - logSumExp(x, getDim()).broadcastAlong(x.shape(), getDim())).cast(getElementType(*this))};
}

LogicalResult CrossEntropyOp::verify() {
  int64_t ndim = getNdim(getLabels());
  return failure(failed(verifyNdim(*this, "logits", getLogits(), ndim + 1)) ||
                 failed(verifyNdim(*this, "a result", *this, ndim)) ||
                 failed(verifySignature(*this)));
}

Signature CrossEntropyOp::getSignature() {
  return SignatureBuilder(*this).parallelInAll(getNdim(*this)).build();
}

SmallVector<Value> CrossEntropyOp::toCoreForm(Builder &b) {
  int64_t dim = getNdim(getLabels());
  Expr logits = Expr(b, getLogits()).widen();
  Value labels = checkRange(*this, Expr(b, getLabels()), logits.shape()[dim]);
  auto indexDims = llvm::to_vector(llvm::seq(dim)), tableDims = indexDims;
  tableDims.push_back(kNoDim);
  Expr chosen(b, GatherOp::create(b, RankedTensorType::get(getShape(labels), logits.element()),
                                  logits, labels, tableDims, indexDims, /*unchecked=*/true));
  Expr greatest = logits.reduce(Combiner::Max, dim);
  Expr shifted = logits - greatest.broadcastAlong(logits.shape(), dim);
  return {(logSumExp(shifted, dim) - (chosen - greatest)).cast(getElementType(*this))};
}

//===----------------------------------------------------------------------===//
// normalize and normalize_grad
//===----------------------------------------------------------------------===//

/// Each tensor is whole rows, or has one number for each row.
static Signature describeNorm(Operation *op, ArrayRef<int64_t> dims, ArrayRef<bool> isPerRow) {
  SignatureBuilder sig(op);
  int64_t kept = 0;
  for (int64_t dim : llvm::seq(getNdim(op->getOperand(0)))) {
    bool isInRow = llvm::is_contained(dims, dim);
    isInRow ? sig.decomposed() : sig.parallel();
    for (auto [tensor, perRow] : llvm::enumerate(isPerRow)) {
      if (perRow && isInRow)
        continue;
      if (tensor < op->getNumOperands())
        sig.operand(tensor, perRow ? kept : dim);
      else
        sig.result(tensor - op->getNumOperands(), perRow ? kept : dim);
    }
    kept += !isInRow;
  }
  return sig.build();
}

static LogicalResult verifyNorm(Operation *op, ArrayRef<int64_t> dims, ArrayRef<bool> isPerRow) {
  int64_t ndim = getNdim(op->getOperand(0));
  if (failed(verifyDims(op, "dims", dims, ndim))) // normalize_c1, normalize_grad_c1
    return failure();
  // normalize_c2, normalize_grad_c2
  for (auto [tensor, perRow] :
       llvm::zip_equal(llvm::concat<Value>(op->getOperands(), op->getResults()), isPerRow))
    if (failed(perRow ? verifyNdim(op, "a mean and a scale", tensor, ndim - std::ssize(dims))
                      : verifyNdim(op, "an input and a result", tensor, ndim)))
      return failure();
  return verifyFactorSizes(op, describeNorm(op, dims, isPerRow));
}

constexpr std::array kNormalizeIsPerRow = {false, false, true, true};
constexpr std::array kGradIsPerRow = {false, false, true, true, false};

LogicalResult NormalizeOp::verify() { return verifyNorm(*this, getDims(), kNormalizeIsPerRow); }
Signature NormalizeOp::getSignature() { return describeNorm(*this, getDims(), kNormalizeIsPerRow); }
SmallVector<Value> NormalizeOp::rebuild(const Batch &batch) {
  return rebuildWithDims(*this, batch);
}
bool NormalizeOp::mayUnmerge(const Factor &) { return true; }
SmallVector<Value> NormalizeOp::unmerge(const Unmerged &fine) {
  return unmergeWithDims(*this, fine);
}

SmallVector<Value> NormalizeOp::decompose(Builder &b) {
  Expr x = Expr(b, getInput()).widen();
  auto type = RankedTensorType::get(getShape(getMean()), x.element());
  auto moments = VarMeanOp::create(b, type, type, x, getDimsAttr(), b.getF64FloatAttr(0));
  Expr mean(b, moments.getMean()), scale = (Expr(b, moments.getVar()) + getEps()).apply<RsqrtOp>();
  Expr normal =
      (x - mean.broadcastAlong(x.shape(), getDims())) * scale.broadcastAlong(x.shape(), getDims());
  Type element = getElementType(getInput());
  return {normal.cast(element), mean.cast(element), scale.cast(element)};
}

LogicalResult NormalizeGradOp::verify() { return verifyNorm(*this, getDims(), kGradIsPerRow); }
Signature NormalizeGradOp::getSignature() { return describeNorm(*this, getDims(), kGradIsPerRow); }
SmallVector<Value> NormalizeGradOp::rebuild(const Batch &batch) {
  return rebuildWithDims(*this, batch);
}
bool NormalizeGradOp::mayUnmerge(const Factor &) { return true; }
SmallVector<Value> NormalizeGradOp::unmerge(const Unmerged &fine) {
  return unmergeWithDims(*this, fine);
}

SmallVector<Value> NormalizeGradOp::decompose(Builder &b) {
  auto spread = [&](Value perRow) {
    return Expr(b, perRow).widen().broadcastAlong(getShape(*this), getDims());
  };
  Expr gradient = Expr(b, getGradient()).widen(), scale = spread(getScale());
  Expr centred = Expr(b, getInput()).widen() - spread(getMean()), normal = centred * scale;
  Expr along = spread((gradient * normal).reduce(Combiner::Avg, getDims()));
  Expr level = gradient - spread(gradient.reduce(Combiner::Avg, getDims()));
  return {((level - normal * along) * scale).cast(getElementType(*this))};
}

//===----------------------------------------------------------------------===//
// layer_norm
//===----------------------------------------------------------------------===//

LogicalResult LayerNormOp::verify() {
  if (getNdim(getWeight()) > getNdim(getInput()))
    return emitOpError() << "needs a weight with no more dims than the input";
  return failure(failed(verifyNdim(*this, "a bias", getBias(), getNdim(getWeight()))) ||
                 failed(verifyNdim(*this, "a result", *this, getNdim(getInput()))) ||
                 failed(verifySignature(*this)));
}

Signature LayerNormOp::getSignature() {
  SignatureBuilder sig(*this);
  int64_t leading = getNdim(*this) - getNdim(getWeight());
  for (int64_t dim : llvm::seq(getNdim(*this))) {
    sig.parallel().operand(0, dim).result(0, dim);
    if (dim >= leading)
      sig.operand(1, dim - leading).operand(2, dim - leading);
  }
  return sig.build();
}

SmallVector<Value> LayerNormOp::toCoreForm(Builder &b) {
  Expr x = Expr(b, getInput()).widen();
  SmallVector<int64_t> dims = getLastDims(x.ndim(), getNdim(getWeight()));
  auto type = RankedTensorType::get(x.shape().drop_back(dims.size()), x.element());
  Expr normal(b, NormalizeOp::create(b, dropPlacements(Value(x).getType()), type, type, x,
                                     b.getDenseI64ArrayAttr(dims), b.getF64FloatAttr(getEps()))
                     .getResult());
  return {(normal * Expr(b, getWeight()).widen() + Expr(b, getBias()).widen())
              .cast(getElementType(*this))};
}

} // namespace vmesh
