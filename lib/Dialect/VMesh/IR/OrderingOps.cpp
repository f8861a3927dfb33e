//===- OrderingOps.cpp - Ops that depend on the order along a dim ---------===//

#include "OpSupport.h"

#include <cmath>

namespace vmesh {

//===----------------------------------------------------------------------===//
// scan
//===----------------------------------------------------------------------===//

LogicalResult ScanOp::verify() {
  if (getCombiner() == Combiner::Avg)
    return emitOpError() << "cannot combine by 'avg'; scan a sum, and divide by an arange";
  return failure(failed(verifyCombiner(*this, getCombiner())) || failed(verifyAlongDim(*this)));
}

Signature ScanOp::getSignature() {
  SignatureBuilder sig(*this);
  sig.parallelInAll(getNdim(*this), getDim());
  sig.scanned(getCombiner()).operand(0, getDim()).result(0, getDim());
  if (getCombiner() == Combiner::Sum)
    sig.linearIn(0);
  return sig.build();
}

SmallVector<Value> ScanOp::rebuild(const Batch &batch) { return rebuildWithDim(*this, batch); }

bool ScanOp::needsDecomposition() { return isHalfWidthFloat(getElementType(*this)); }

SmallVector<Value> ScanOp::decompose(Builder &b) {
  Value wide = Expr(b, getInput()).widen();
  Expr scanned(b, OpRebuild{b, {wide}, {wide.getType()}}.clone(*this)->getResult(0));
  return {scanned.cast(getElementType(*this))};
}

//===----------------------------------------------------------------------===//
// sort_by, sort and top_k
//===----------------------------------------------------------------------===//

static SmallVector<Value> sortBy(Expr keys, Expr labels, int64_t dim, int64_t kept,
                                 bool descending) {
  SmallVector<int64_t> shape(keys.shape());
  shape[dim] = kept;
  return SortByOp::create(keys.getBuilder(), RankedTensorType::get(shape, keys.element()),
                          RankedTensorType::get(shape, labels.element()), keys, labels, dim,
                          descending)
      .getResults();
}

/// The operands share one factor along `dim`, and the results another.
static Signature describeSelection(Operation *op, int64_t dim) {
  SignatureBuilder sig(op);
  sig.parallelInAll(getNdim(op->getOperand(0)), dim);
  bool keepsAll = getShape(op->getResult(0))[dim] == getShape(op->getOperand(0))[dim];
  keepsAll ? sig.whole() : sig.merged();
  for (unsigned operand : llvm::seq(op->getNumOperands()))
    sig.operand(operand, dim);
  return sig.whole().result(0, dim).result(1, dim).build();
}

static LogicalResult verifyKept(Operation *op, int64_t dim, int64_t kept) {
  int64_t size = getShape(op->getOperand(0))[dim];
  if (isKnown(kept) && (kept < 0 || (isKnown(size) && kept > size)))
    return op->emitOpError() << "keeps " << kept << " elements of a dim of size " << size;
  if (!mayBeEqual(getShape(op->getResult(0))[dim], kept))
    return op->emitOpError() << "needs results with " << kept << " elements along dim " << dim;
  return success();
}

LogicalResult SortByOp::verify() {
  return failure(failed(verifyAlongDim(*this)) ||
                 failed(verifyKept(*this, getDim(), getShape(getSortedKeys())[getDim()])));
}

void SortByOp::inferSizes(SizeInference &sizes) {
  sizes.give(getSortedKeys(), getDim(), getShape(getKeys())[getDim()]);
}

Signature SortByOp::getSignature() { return describeSelection(*this, getDim()); }

SmallVector<Value> SortByOp::rebuild(const Batch &batch) { return rebuildWithDim(*this, batch); }

SmallVector<Value> SortByOp::localize(Shard &shard) {
  int64_t dim = getDim(), kept = getShape(getSortedKeys())[dim];
  LocalDim part = shard.getOperandDim(0, dim);
  if (!part.isSplit)
    return shard.clone(*this)->getResults();

  Builder &b = shard.builder;
  Expr keys(b, shard.operands[0]), labels(b, shard.operands[1]);
  if (part.hasPadding) {
    // Padding comes last by its key, and by its label among real elements with that key.
    Expr last = getDescending()            ? keys.identity(Combiner::Max)
                : keys.element().isFloat() ? keys.scalar(NAN)
                                           : keys.identity(Combiner::Min);
    keys = keys.maskFrom(dim, Expr(b, part.size), last);
    labels = labels.maskFrom(dim, Expr(b, part.size), labels.identity(Combiner::Min));
  }
  SmallVector<Value> mine =
      sortBy(keys, labels, dim, std::min(kept, keys.shape()[dim]), getDescending());
  keys = {b, shard.gatherAlong(0, dim, mine[0])};
  labels = {b, shard.gatherAlong(0, dim, mine[1])};
  return sortBy(keys, labels, dim, kept, getDescending());
}

LogicalResult SortOp::verify() {
  return failure(failed(verifyAlongDim(*this)) ||
                 failed(verifyKept(*this, getDim(), getShape(getInput())[getDim()])));
}

void SortOp::inferSizes(SizeInference &sizes) { sizes.tie(getInput(), getValues()); }

Signature SortOp::getSignature() { return describeSelection(*this, getDim()); }

SmallVector<Value> SortOp::decompose(Builder &b) {
  Expr x(b, getInput());
  return sortBy(x, Expr::iota(b, x.shape(), getDim()), getDim(), x.shape()[getDim()],
                getDescending());
}

LogicalResult TopKOp::verify() {
  // The least integer would read as `?`.
  return failure(failed(verifyAlongDim(*this)) ||
                 failed(verifyKept(*this, getDim(), std::max(getK(), -INT64_MAX))));
}

void TopKOp::inferSizes(SizeInference &sizes) { sizes.give(getValues(), getDim(), getK()); }

Signature TopKOp::getSignature() { return describeSelection(*this, getDim()); }

SmallVector<Value> TopKOp::decompose(Builder &b) {
  Expr x(b, getInput());
  return sortBy(x, Expr::iota(b, x.shape(), getDim()), getDim(), getK(), !getSmallest());
}

//===----------------------------------------------------------------------===//
// argmax and argmin
//===----------------------------------------------------------------------===//

static LogicalResult verifyArgExtremum(Operation *op, int64_t dim) {
  if (failed(verifyReducedDims(op, dim)))
    return failure();
  if (getShape(op->getOperand(0))[dim] == 0)
    return op->emitOpError() << "needs at least one element along dim " << dim;
  return success();
}

static Signature describeArgExtremum(Operation *op, int64_t dim) {
  return describeReduction(op, dim, [](SignatureBuilder &sig) { sig.whole(); }).build();
}

/// Two plain reductions, so that a split dim exchanges only one value and one index.
static SmallVector<Value> findFirst(Expr x, Combiner extreme, int64_t dim) {
  Expr isExtreme = x.equals(x.reduce(extreme, dim).broadcastAlong(x.shape(), dim));
  if (x.element().isFloat())
    isExtreme = isExtreme | x.compare(Predicate::Ne, x);
  Expr index = Expr::iota(x.getBuilder(), x.shape(), dim);
  return {select(isExtreme, index, x.shape()[dim]).reduce(Combiner::Min, dim)};
}

LogicalResult ArgmaxOp::verify() { return verifyArgExtremum(*this, getDim()); }
Signature ArgmaxOp::getSignature() { return describeArgExtremum(*this, getDim()); }
SmallVector<Value> ArgmaxOp::decompose(Builder &b) {
  return findFirst(Expr(b, getInput()).widen(), Combiner::Max, getDim());
}

LogicalResult ArgminOp::verify() { return verifyArgExtremum(*this, getDim()); }
Signature ArgminOp::getSignature() { return describeArgExtremum(*this, getDim()); }
SmallVector<Value> ArgminOp::decompose(Builder &b) {
  return findFirst(Expr(b, getInput()).widen(), Combiner::Min, getDim());
}

} // namespace vmesh
