//===- ReductionOps.cpp - Ops that combine along dims ---------------------===//

#include "vmesh/Dialect/VMesh/IR/ReductionOps.h"
#include "DimAttributes.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"

#include <cmath>

namespace vmesh {

LogicalResult verifyReducedDims(Operation *op, ArrayRef<int64_t> dims) {
  int64_t ndim = getNdim(op->getOperand(0));
  if (failed(verifyDims(op, "dims", dims, ndim)))
    return failure();
  for (Value result : op->getResults())
    if (failed(verifyNdim(op, "a result", result, ndim - std::ssize(dims))))
      return failure();
  return verifySignature(cast<SignatureOpInterface>(op));
}

SignatureBuilder describeReduction(Operation *op, ArrayRef<int64_t> dims,
                                   function_ref<void(SignatureBuilder &)> addReduced) {
  SignatureBuilder sig(op);
  int64_t resultDim = 0;
  for (int64_t dim : llvm::seq(getNdim(op->getOperand(0)))) {
    if (llvm::is_contained(dims, dim)) {
      addReduced(sig);
    } else {
      sig.parallel();
      for (unsigned result : llvm::seq(op->getNumResults()))
        sig.result(result, resultDim);
      ++resultDim;
    }
    sig.operand(0, dim);
  }
  return sig;
}

static int64_t countReduced(Value input, ArrayRef<int64_t> dims) {
  return countElements(
      llvm::map_to_vector(dims, [&](int64_t dim) { return getShape(input)[dim]; }));
}

/// A mean is a sum over the global count, so it is right on uneven shards too.
static Expr getMean(Expr x, ArrayRef<int64_t> dims) {
  return x.reduce(Combiner::Sum, dims) / countReduced(x, dims);
}

//===----------------------------------------------------------------------===//
// reduce
//===----------------------------------------------------------------------===//

LogicalResult ReduceOp::verify() {
  return failure(failed(verifyCombiner(*this, getCombiner())) ||
                 failed(verifyReducedDims(*this, getDims())));
}

Signature ReduceOp::getSignature() {
  SignatureBuilder sig =
      describeReduction(*this, getDims(), [&](SignatureBuilder &s) { s.reduced(getCombiner()); });
  // A sum is linear, so the all-reduce of a partial input can wait for the smaller result.
  if (getCombiner() == Combiner::Sum)
    sig.linearIn(0);
  return sig.build();
}

bool ReduceOp::lacksCoreForm() {
  return getCombiner() == Combiner::Avg || isHalfWidthFloat(getElementType(*this));
}

SmallVector<Value> ReduceOp::toCoreForm(Builder &b) {
  Expr x = Expr(b, getInput()).widen();
  x = getCombiner() == Combiner::Avg ? getMean(x, getDims()) : x.reduce(getCombiner(), getDims());
  return {x.cast(getElementType(*this))};
}

SmallVector<Value> ReduceOp::rebuild(const Batch &batch) {
  return {Expr(batch.builder, batch.operands[0]).reduce(getCombiner(), shiftDims(getDims()))};
}

SmallVector<Value> ReduceOp::unmerge(const Unmerged &fine) { return unmergeWithDims(*this, fine); }

Role ReduceOp::getRole() { return getCombiner() == Combiner::Sum ? Role::Sum : Role::None; }

Bounds ReduceOp::getBounds(BoundsOf of) {
  if (getCombiner() != Combiner::Sum)
    return {};
  return of(getInput()) *
         Bounds::around({static_cast<double>(countReduced(getInput(), getDims()))});
}

ElementCost ReduceOp::getElementCost() { return ElementCost::Expensive; }

Value ReduceOp::emitElement(ElementEmitter &emitter, ValueRange index) {
  SmallVector<int64_t> dims(getDims());
  llvm::sort(dims);
  auto sizes = llvm::map_to_vector(dims, [&](int64_t dim) { return getShape(getInput())[dim]; });
  return emitter.reduce(getCombiner(), getElementType(*this), sizes, [&](ValueRange reduced) {
    SmallVector<Value> source(index);
    for (auto [dim, i] : llvm::zip_equal(dims, reduced))
      source.insert(source.begin() + dim, i);
    return emitter.read(getInput(), source);
  });
}

//===----------------------------------------------------------------------===//
// var_mean
//===----------------------------------------------------------------------===//

// var_mean_c1, var_mean_c2
LogicalResult VarMeanOp::verify() { return verifyReducedDims(*this, getDims()); }

Signature VarMeanOp::getSignature() {
  return describeReduction(*this, getDims(), [](SignatureBuilder &s) { s.decomposed(); }).build();
}

SmallVector<Value> VarMeanOp::rebuild(const Batch &batch) { return rebuildWithDims(*this, batch); }
bool VarMeanOp::mayUnmerge(const Factor &) { return true; }
SmallVector<Value> VarMeanOp::unmerge(const Unmerged &fine) { return unmergeWithDims(*this, fine); }

/// The mean in f64, and exactly that of elements that are all equal. An f64 holds any sum of equal
/// narrower floats. The mean of f64 elements is corrected by that of their distances from it.
static Expr getPreciseMean(Expr x, ArrayRef<int64_t> dims) {
  int64_t count = countReduced(x, dims);
  if (!x.element().isF64() || count == 0)
    return getMean(x.cast(x.getBuilder().getF64Type()), dims);
  // Scaling first, and by a little too much, keeps the sum from overflowing.
  constexpr double kShort = 1 - 0x1p-30;
  Expr rough = (x * (kShort / static_cast<double>(count))).reduce(Combiner::Sum, dims);
  Expr rest = getMean(x - rough.broadcastAlong(x.shape(), dims), dims);
  return select(rest.apply<AbsOp>() < INFINITY, rough + rest, rough);
}

/// Two passes, because mean(x * x) - mean(x)^2 cancels when the mean is large.
SmallVector<Value> VarMeanOp::decompose(Builder &b) {
  Expr x = Expr(b, getInput()).widen();
  Expr precise = getPreciseMean(x, getDims()), mean = precise.cast(x.element());
  Expr distance = x - mean.broadcastAlong(x.shape(), getDims());
  Expr squares = (distance * distance).reduce(Combiner::Sum, getDims());
  auto count = static_cast<double>(countReduced(x, getDims()));
  if (precise.element() != x.element()) {
    // What rounding the mean has added. No element is nearer to the mean, so it is at most half.
    Expr shift = (precise - mean.cast(precise.element())).cast(x.element());
    // Infinite squares must stay so. A select would keep this from running on the parts of a sum.
    squares = squares - min(shift * shift * count, shift.scalar(std::numeric_limits<float>::max()));
  }
  Expr var = squares / std::max(count - getCorrection(), 0.0);
  Type element = getElementType(getInput());
  return {var.cast(element), mean.cast(element)};
}

//===----------------------------------------------------------------------===//
// extremum
//===----------------------------------------------------------------------===//

LogicalResult verifyExtremum(Operation *op, int64_t dim) {
  if (failed(verifyReducedDims(op, dim)))
    return failure();
  if (getShape(op->getOperand(0))[dim] == 0)
    return op->emitOpError() << "needs at least one element along dim " << dim;
  return success();
}

LogicalResult ExtremumOp::verify() {
  if (getCombiner() != Combiner::Max && getCombiner() != Combiner::Min) // extremum_c1
    return emitOpError() << "needs 'max' or 'min'";
  return verifyExtremum(*this, getDim()); // extremum_c2, extremum_c3
}

Signature ExtremumOp::getSignature() {
  return describeReduction(*this, getDim(), [](SignatureBuilder &s) { s.decomposed(); }).build();
}

SmallVector<Value> ExtremumOp::rebuild(const Batch &batch) { return rebuildWithDim(*this, batch); }
SmallVector<Value> ExtremumOp::unmerge(const Unmerged &fine) { return unmergeWithDim(*this, fine); }

/// Two plain reductions.
SmallVector<Value> ExtremumOp::decompose(Builder &b) {
  int64_t dim = getDim();
  Expr x = Expr(b, getInput()).widen(), extreme = x.reduce(getCombiner(), dim);
  Expr isExtreme = x.equals(extreme.broadcastAlong(x.shape(), dim));
  if (x.element().isFloat())
    isExtreme = isExtreme | x.compare(Predicate::Ne, x);
  Expr index = Expr::iota(b, x.shape(), dim);
  return {extreme.cast(getElementType(getInput())),
          select(isExtreme, index, x.shape()[dim]).reduce(Combiner::Min, dim)};
}

} // namespace vmesh
