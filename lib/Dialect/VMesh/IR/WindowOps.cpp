//===- WindowOps.cpp - Ops that move elements along a dim -----------------===//

#include "vmesh/Dialect/VMesh/IR/WindowOps.h"
#include "DimAttributes.h"
#include "Verification.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/ComplexExpr.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Dialect/VMesh/IR/Syntax.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh {

/// Checks everything but the result's size along the dim.
template <typename Op>
static LogicalResult verifyWindowOp(Op op, ArrayRef<int64_t> counts, ArrayRef<int64_t> steps,
                                    int64_t addedDims = 0) {
  auto isOutside = [](int64_t least) {
    return [=](int64_t number) { return number < least || number > kMaxElements; };
  };
  if (llvm::any_of(counts, isOutside(0)) || llvm::any_of(steps, isOutside(1)))
    return op.emitOpError() << "needs steps and sizes from 1, and offsets from 0, up to 2^48";
  int64_t ndim = getNdim(op->getOperand(0));
  for (Value operand : op->getOperands())
    if (failed(verifyNdim(op, "operands", operand, ndim)))
      return failure();
  return failure(failed(verifyDims(op, "dim", op.getDim(), ndim)) ||
                 failed(verifyNdim(op, "a result", op, ndim + addedDims)) ||
                 failed(verifySignature(op)));
}

static LogicalResult verifyResultSize(Operation *op, int64_t dim, int64_t expected) {
  int64_t size = getShape(op->getResult(0))[dim];
  if (mayBeEqual(size, expected))
    return success();
  return op->emitOpError() << "gives " << expected << " elements along dim " << dim << ", not "
                           << size;
}

static SignatureBuilder describeWindows(Operation *op, int64_t dim, ArrayRef<Window> windows) {
  SignatureBuilder sig(op);
  sig.parallelInAll(getNdim(op->getOperand(0)), dim);
  if (getShape(op->getResult(0))[dim] == 0)
    return sig;
  sig.moved(windows).result(0, dim);
  for (unsigned operand : llvm::seq(op->getNumOperands()))
    sig.operand(operand, dim);
  return sig;
}

/// Each element's global index along the split `dim`, for a result of `shape`.
static Expr getGlobalIndex(Shard &shard, int64_t dim) {
  ArrayRef<int64_t> shape = cast<ShapedType>(shard.resultTypes[0]).getShape();
  Expr offset(shard.builder, shard.getResultDim(0, dim).offset);
  return (Expr::arange(shard.builder, shape[dim]) + offset).broadcast(shape, dim);
}

static Value scaleAndAdd(Builder &b, Value index, int64_t step, Value addend) {
  return b.createOrFold<arith::AddIOp>(b.createOrFold<arith::MulIOp>(index, scalar::index(b, step)),
                                       addend);
}

//===----------------------------------------------------------------------===//
// slice
//===----------------------------------------------------------------------===//

static int64_t countAvailable(SliceOp op) {
  int64_t room = getShape(op.getInput())[op.getDim()];
  return isKnown(room)
             ? llvm::divideCeilSigned(std::max<int64_t>(room - op.getStart(), 0), op.getStep())
             : room;
}

LogicalResult SliceOp::verify() {
  if (failed(verifyWindowOp(*this, getStart(), getStep())))
    return failure();
  int64_t room = getShape(getInput())[getDim()], size = getShape(*this)[getDim()];
  if (isKnown(room) && (getStart() > room || size > countAvailable(*this)))
    return emitOpError() << "takes " << size << " elements from " << getStart() << " in steps of "
                         << getStep() << ", but the dim has size " << room;
  return success();
}

void SliceOp::inferSizes(SizeInference &sizes) {
  sizes.give(*this, getDim(), countAvailable(*this));
}

Signature SliceOp::getSignature() {
  return describeWindows(*this, getDim(), Window{getStart(), getStep()}).linearIn(0).build();
}

SmallVector<Value> SliceOp::rebuild(const Batch &batch) { return rebuildWithDim(*this, batch); }

SmallVector<Value> SliceOp::localize(Shard &shard) {
  bool isWindow = shard.getResultDim(0, getDim()).isSplit;
  auto local = cast<SliceOp>(shard.clone(*this));
  if (isWindow)
    local.setStart(0);
  return {local};
}

SmallVector<Value> SliceOp::unmerge(const Unmerged &fine) { return unmergeWithDim(*this, fine); }

std::optional<Layout> SliceOp::getLayout(const Layout &input) {
  Layout result = input;
  result.offset += getStart() * input.strides[getDim()];
  result.strides[getDim()] *= getShape(*this)[getDim()] == 1 ? 0 : getStep();
  return result;
}

Bounds SliceOp::getBounds(BoundsOf of) { return of(getInput()); }

ElementCost SliceOp::getElementCost() { return ElementCost::Free; }

Value SliceOp::emitElement(ElementEmitter &emitter, ValueRange index) {
  Builder &b = emitter.getBuilder();
  SmallVector<Value> source(index);
  source[getDim()] = scaleAndAdd(b, index[getDim()], getStep(), scalar::index(b, getStart()));
  return emitter.read(getInput(), source);
}

//===----------------------------------------------------------------------===//
// reverse
//===----------------------------------------------------------------------===//

LogicalResult ReverseOp::verify() {
  return failure(failed(verifyWindowOp(*this, {}, {})) ||
                 failed(verifyResultSize(*this, getDim(), getShape(getInput())[getDim()])));
}

void ReverseOp::inferSizes(SizeInference &sizes) { sizes.tie(getInput(), getResult()); }

Signature ReverseOp::getSignature() {
  int64_t last = std::max<int64_t>(getShape(*this)[getDim()], 1) - 1;
  return describeWindows(*this, getDim(), Window{last, -1}).linearIn(0).build();
}

SmallVector<Value> ReverseOp::rebuild(const Batch &batch) { return rebuildWithDim(*this, batch); }

SmallVector<Value> ReverseOp::localize(Shard &shard) { return shard.clone(*this)->getResults(); }

SmallVector<Value> ReverseOp::unmerge(const Unmerged &fine) { return unmergeWithDim(*this, fine); }

Bounds ReverseOp::getBounds(BoundsOf of) { return of(getInput()); }

ElementCost ReverseOp::getElementCost() { return ElementCost::Free; }

Value ReverseOp::emitElement(ElementEmitter &emitter, ValueRange index) {
  Builder &b = emitter.getBuilder();
  SmallVector<Value> source(index);
  source[getDim()] =
      scaleAndAdd(b, index[getDim()], -1, scalar::index(b, getShape(*this)[getDim()] - 1));
  return emitter.read(getInput(), source);
}

//===----------------------------------------------------------------------===//
// pad
//===----------------------------------------------------------------------===//

static Attribute getFill(PadOp op) {
  return op.getValue().value_or(mlir::Builder(op.getContext()).getI64IntegerAttr(0));
}

static int64_t getPaddedSize(PadOp op) {
  int64_t size = getShape(op.getInput())[op.getDim()];
  return isKnown(size) ? op.getLow() + size + op.getHigh() : size;
}

LogicalResult PadOp::verify() {
  return failure(failed(verifyWindowOp(*this, {getLow(), getHigh()}, {})) ||
                 failed(verifyFits(*this, getFill(*this), getElementType(*this))) ||
                 failed(verifyResultSize(*this, getDim(), getPaddedSize(*this))));
}

void PadOp::inferSizes(SizeInference &sizes) { sizes.give(*this, getDim(), getPaddedSize(*this)); }

/// Only zeros pad both parts alike.
bool PadOp::lacksCoreForm() { return isComplex(*this) && toDouble(getFill(*this)) != 0; }

SmallVector<Value> PadOp::toCoreForm(Builder &b) {
  auto pad = [&](Expr part, Attribute fill) {
    return Expr(b, PadOp::create(b, RankedTensorType::get(getShape(*this), part.element()), part,
                                 getDim(), getLow(), getHigh(), fill));
  };
  auto [re, im] = ComplexExpr::split(b, getInput());
  return {ComplexExpr{pad(re, getFill(*this)), pad(im, nullptr)}.join()};
}

Signature PadOp::getSignature() {
  SignatureBuilder sig = describeWindows(*this, getDim(), Window{-getLow()});
  if (toDouble(getFill(*this)) == 0)
    sig.linearIn(0);
  return sig.build();
}

SmallVector<Value> PadOp::rebuild(const Batch &batch) { return rebuildWithDim(*this, batch); }

SmallVector<Value> PadOp::unmerge(const Unmerged &fine) { return unmergeWithDim(*this, fine); }

SmallVector<Value> PadOp::localize(Shard &shard) {
  if (!shard.getResultDim(0, getDim()).isSplit)
    return shard.clone(*this)->getResults();
  Expr source = getGlobalIndex(shard, getDim()) - getLow();
  return {select((source >= 0) & (source < getShape(getInput())[getDim()]),
                 Expr(shard.builder, shard.operands[0]), getFill(*this))};
}

//===----------------------------------------------------------------------===//
// concat
//===----------------------------------------------------------------------===//

/// Where each input starts, and last the total.
static SmallVector<int64_t> getStarts(ConcatOp op) {
  SmallVector<int64_t> starts = {0};
  for (Value input : op.getInputs())
    starts.push_back(starts.back() + std::max<int64_t>(getShape(input)[op.getDim()], 0));
  return starts;
}

static int64_t getJoinedSize(ConcatOp op) {
  auto isKnownAlongDim = [&](Value input) { return isKnown(getShape(input)[op.getDim()]); };
  return llvm::all_of(op.getInputs(), isKnownAlongDim) ? getStarts(op).back()
                                                       : ShapedType::kDynamic;
}

LogicalResult ConcatOp::verify() {
  return failure(failed(verifyWindowOp(*this, {}, {})) ||
                 failed(verifyResultSize(*this, getDim(), getJoinedSize(*this))));
}

void ConcatOp::inferSizes(SizeInference &sizes) {
  sizes.give(*this, getDim(), getJoinedSize(*this));
}

Signature ConcatOp::getSignature() {
  SmallVector<int64_t> starts = getStarts(*this);
  auto windows =
      llvm::map_to_vector(llvm::drop_end(starts), [](int64_t start) { return Window{-start}; });
  return describeWindows(*this, getDim(), windows)
      .linearIn(llvm::to_vector(llvm::seq(getNumOperands())))
      .build();
}

SmallVector<Value> ConcatOp::rebuild(const Batch &batch) { return rebuildWithDim(*this, batch); }

SmallVector<Value> ConcatOp::unmerge(const Unmerged &fine) { return unmergeWithDim(*this, fine); }

SmallVector<Value> ConcatOp::localize(Shard &shard) {
  if (!shard.getResultDim(0, getDim()).isSplit)
    return shard.clone(*this)->getResults();
  Expr position = getGlobalIndex(shard, getDim()), joined(shard.builder, shard.operands[0]);
  SmallVector<int64_t> starts = getStarts(*this);
  for (auto [window, start] : llvm::drop_begin(llvm::zip(shard.operands, starts)))
    joined = select(position < start, joined, Expr(shard.builder, window));
  return {joined};
}

//===----------------------------------------------------------------------===//
// unfold
//===----------------------------------------------------------------------===//

std::optional<int64_t> countWindows(int64_t room, int64_t size, int64_t step, int64_t dilation) {
  if (step < 1 || dilation < 1 || (isKnown(size) && size < 1))
    return std::nullopt;
  if (!isKnown(room) || !isKnown(size))
    return ShapedType::kDynamic;
  if (room < 1 || size - 1 > (room - 1) / dilation)
    return std::nullopt;
  return (room - 1 - (size - 1) * dilation) / step + 1;
}

LogicalResult UnfoldOp::verify() {
  if (failed(verifyDims(*this, "dim", getDim(), getNdim(getInput()))))
    return failure();
  int64_t room = getShape(getInput())[getDim()];
  std::optional<int64_t> count = countWindows(room, getSize(), getStep(), getDilation());
  if (!count)
    return emitOpError() << "needs a size, step and dilation from 1, and a window that fits in "
                         << room << " elements";
  return failure(
      failed(verifyWindowOp(*this, {}, {getSize(), getStep(), getDilation()}, /*addedDims=*/1)) ||
      failed(verifyResultSize(*this, getDim(), *count)) ||
      failed(verifyResultSize(*this, getNdim(getInput()), getSize())));
}

void UnfoldOp::inferSizes(SizeInference &sizes) {
  sizes.give(*this, getNdim(getInput()), getSize());
  if (std::optional<int64_t> count =
          countWindows(getShape(getInput())[getDim()], getSize(), getStep(), getDilation()))
    sizes.give(*this, getDim(), *count);
}

Signature UnfoldOp::getSignature() {
  // Only a known size of the dim keeps this product from overflowing.
  bool isBounded = isKnown(getShape(getInput())[getDim()]);
  Window window{0, getStep(), isBounded ? (getSize() - 1) * getDilation() + 1 : 1};
  return describeWindows(*this, getDim(), window).linearIn(0).build();
}

SmallVector<Value> UnfoldOp::rebuild(const Batch &batch) { return rebuildWithDim(*this, batch); }

SmallVector<Value> UnfoldOp::localize(Shard &shard) { return shard.clone(*this)->getResults(); }

SmallVector<Value> UnfoldOp::unmerge(const Unmerged &fine) { return unmergeWithDim(*this, fine); }

std::optional<Layout> UnfoldOp::getLayout(const Layout &input) {
  Layout result = input;
  result.strides[getDim()] *= getShape(*this)[getDim()] == 1 ? 0 : getStep();
  result.strides.push_back(getSize() == 1 ? 0 : input.strides[getDim()] * getDilation());
  return result;
}

Bounds UnfoldOp::getBounds(BoundsOf of) { return of(getInput()); }

ElementCost UnfoldOp::getElementCost() { return ElementCost::Free; }

Value UnfoldOp::emitElement(ElementEmitter &emitter, ValueRange index) {
  Builder &b = emitter.getBuilder();
  SmallVector<Value> source(index.drop_back());
  Value within = scaleAndAdd(b, index.back(), getDilation(), scalar::index(b, 0));
  source[getDim()] = scaleAndAdd(b, index[getDim()], getStep(), within);
  return emitter.read(getInput(), source);
}

} // namespace vmesh
