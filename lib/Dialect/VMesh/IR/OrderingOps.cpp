//===- OrderingOps.cpp - Ops that depend on the order along a dim ---------===//

#include "vmesh/Dialect/VMesh/IR/OrderingOps.h"
#include "DimAttributes.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/ReductionOps.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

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

SmallVector<Value> ScanOp::unmerge(const Unmerged &fine) { return unmergeWithDim(*this, fine); }

bool ScanOp::lacksCoreForm() { return isHalfWidthFloat(getElementType(*this)); }

SmallVector<Value> ScanOp::toCoreForm(Builder &b) {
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

Bounds SortByOp::getBounds(BoundsOf of) { return of(getKeys()); }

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

SmallVector<Value> SortOp::toCoreForm(Builder &b) {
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

SmallVector<Value> TopKOp::toCoreForm(Builder &b) {
  Expr x(b, getInput());
  return sortBy(x, Expr::iota(b, x.shape(), getDim()), getDim(), getK(), !getSmallest());
}

//===----------------------------------------------------------------------===//
// argmax and argmin
//===----------------------------------------------------------------------===//

static Signature describeArgExtremum(Operation *op, int64_t dim) {
  return describeReduction(op, dim, [](SignatureBuilder &sig) { sig.whole(); }).build();
}

static SmallVector<Value> findFirst(Builder &b, Operation *op, Combiner extreme, int64_t dim) {
  Value x = op->getOperand(0);
  auto indices = dropPlacements(op->getResultTypes()[0]);
  return {ExtremumOp::create(b, indices.clone(getElementType(x)), indices, extreme, x, dim)
              .getIndices()};
}

LogicalResult ArgmaxOp::verify() { return verifyExtremum(*this, getDim()); }
Signature ArgmaxOp::getSignature() { return describeArgExtremum(*this, getDim()); }
SmallVector<Value> ArgmaxOp::toCoreForm(Builder &b) {
  return findFirst(b, *this, Combiner::Max, getDim());
}

LogicalResult ArgminOp::verify() { return verifyExtremum(*this, getDim()); }
Signature ArgminOp::getSignature() { return describeArgExtremum(*this, getDim()); }
SmallVector<Value> ArgminOp::toCoreForm(Builder &b) {
  return findFirst(b, *this, Combiner::Min, getDim());
}

} // namespace vmesh
