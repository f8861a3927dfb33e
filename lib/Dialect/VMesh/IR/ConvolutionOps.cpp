//===- ConvolutionOps.cpp - Products with a window that slides over an image ===//

#include "vmesh/Dialect/VMesh/IR/ConvolutionOps.h"

#include "FoldWindows.h"
#include "Verification.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/ContractionOps.h"

namespace vmesh {

//===----------------------------------------------------------------------===//
// What the three products share
//===----------------------------------------------------------------------===//

template <typename Op>
static int64_t countSlidingDims(Op op) {
  return getNdim(op->getOperand(0)) - std::ssize(Einsum::parse(op.getEquation()).lhs);
}

template <typename Op>
static Sliding readSliding(Op op) {
  return {getShape(op.getWeight()).take_back(countSlidingDims(op)), op.getStrides(),
          op.getPadding(), op.getDilations()};
}

template <typename Op>
static Signature describeProduct(Op op) {
  SignatureBuilder sig(op);
  Einsum::parse(op.getEquation()).describe(sig);
  auto name = [&](Value tensor, unsigned operand, int64_t back) {
    int64_t dim = getNdim(tensor) - back;
    tensor == op->getResult(0) ? sig.result(0, dim) : sig.operand(operand, dim);
  };
  for (int64_t back : llvm::seq_inclusive<int64_t>(1, countSlidingDims(op))) {
    sig.decomposed().variesInSize();
    name(op.getImage(), 0, back);
    name(op.getOutput(), std::is_same_v<Op, ConvolutionWeightGradOp>, back);
  }
  return sig.build();
}

/// `pieceDims` is how many dims its decomposition has for each that slides.
template <typename Op>
static LogicalResult verifyProduct(Op op, int64_t pieceDims) {
  int64_t count = std::max<int64_t>(countSlidingDims(op), 1);
  if (failed(Einsum::verify(op, op.getEquation(), count)) || // convolution_c1
      failed(verifySignature(op)) ||                         // convolution_c2
      failed(op.getSliding().verify(op, op.getImage(),
                                    op.getOutput())) || // convolution_c3, convolution_c4
      failed(verifyAccumulator(op, getElementType(op->getOperand(0))))) // convolution_c5
    return failure();
  for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (getNdim(tensor) + (pieceDims - 1) * count > kMaxNdim)
      return op.emitOpError() << "would have windows of a tensor rank over " << kMaxNdim;
  return success();
}

template <typename Op>
static SmallVector<Value> rebuildProduct(Op op, const Batch &batch) {
  auto copy = cast<Op>(batch.clone(op));
  copy.setEquation(Einsum::parse(op.getEquation()).withBatch(batch).str());
  return {copy};
}

/// No target has a kernel for complex numbers.
template <typename Op>
static SmallVector<Value> toCoreProduct(Op op, Builder &b) {
  return isComplex(op) ? op.decompose(b) : accumulateAndRound(b, op);
}

#define VMESH_SLIDING_PRODUCT(Op, pieceDims)                                                       \
  Sliding Op::getSliding() { return readSliding(*this); }                                          \
  LogicalResult Op::verify() { return verifyProduct(*this, pieceDims); }                           \
  Signature Op::getSignature() { return describeProduct(*this); }                                  \
  SmallVector<Value> Op::rebuild(const Batch &batch) { return rebuildProduct(*this, batch); }      \
  bool Op::lacksCoreForm() { return isComplex(*this) || isHalfWidthFloat(getElementType(*this)); } \
  SmallVector<Value> Op::toCoreForm(Builder &b) { return toCoreProduct(*this, b); }
VMESH_SLIDING_PRODUCT(ConvolutionOp, 2)
VMESH_SLIDING_PRODUCT(ConvolutionInputGradOp, 3)
VMESH_SLIDING_PRODUCT(ConvolutionWeightGradOp, 2)
#undef VMESH_SLIDING_PRODUCT

//===----------------------------------------------------------------------===//
// Their decompositions
//===----------------------------------------------------------------------===//

void ConvolutionOp::inferSizes(SizeInference &sizes) {
  getSliding().inferSizes(getImage(), *this, sizes);
}

/// The windows are a view, which a target's contraction may read with no copy.
SmallVector<Value> ConvolutionOp::decompose(Builder &b) {
  Sliding sliding = getSliding();
  Einsum einsum = Einsum::parse(getEquation());
  einsum.append(sliding.getNdim(), &Einsum::lhs, &Einsum::result);
  einsum.append(sliding.getNdim(), &Einsum::lhs, &Einsum::rhs);
  return {contract(einsum, sliding.unfold(Expr(b, getImage()), nullptr), Expr(b, getWeight()))};
}

SmallVector<Value> ConvolutionWeightGradOp::decompose(Builder &b) {
  Sliding sliding = getSliding();
  Einsum einsum = Einsum::parse(getEquation());
  einsum.append(sliding.getNdim(), &Einsum::lhs, &Einsum::rhs);
  einsum.append(sliding.getNdim(), &Einsum::lhs, &Einsum::result);
  return {contract(einsum, sliding.unfold(Expr(b, getImage()), nullptr), Expr(b, getOutput()))};
}

SmallVector<Value> ConvolutionInputGradOp::decompose(Builder &b) {
  return {foldWindows(Einsum::parse(getEquation()), getSliding(), Expr(b, getOutput()),
                      Expr(b, getWeight()), getShape(*this))};
}

//===----------------------------------------------------------------------===//
// conv
//===----------------------------------------------------------------------===//

static Sliding getSliding(ConvOp op) {
  return {getShape(op.getWeight()).drop_front(2), op.getStrides(), op.getPadding(),
          op.getDilations()};
}

static int64_t getChannelDim(ConvOp op) {
  return getNdim(op.getInput()) - getNdim(op.getWeight()) + 1;
}

LogicalResult ConvOp::verify() {
  if (getNdim(getWeight()) < 2 || getChannelDim(*this) < 0)
    return emitOpError()
           << "needs a weight of output channels, input channels and a window, and an "
              "input with the channels before the image";
  return failure(failed(verifyNdim(*this, "a result", *this, getNdim(getInput()))) ||
                 failed(getSliding(*this).verify(*this, getInput(), *this)) ||
                 failed(verifySignature(*this)));
}

void ConvOp::inferSizes(SizeInference &sizes) {
  getSliding(*this).inferSizes(getInput(), *this, sizes);
}

Signature ConvOp::getSignature() {
  SignatureBuilder sig(*this);
  int64_t channels = getChannelDim(*this);
  for (int64_t dim : llvm::seq(channels))
    sig.parallel().operand(0, dim).result(0, dim);
  sig.parallel().operand(1, 0).result(0, channels);
  sig.reduced(Combiner::Sum).operand(0, channels).operand(1, 1);
  return sig.linearIn(0).linearIn(1).build();
}

SmallVector<Value> ConvOp::toCoreForm(Builder &b) {
  std::string batch = getBatchLetters(getChannelDim(*this));
  return {ConvolutionOp::create(
      b, dropPlacements(getType()), Einsum{batch + "c", "oc", batch + "o"}.str(), getInput(),
      getWeight(), getStridesAttr(), getPaddingAttr(), getDilationsAttr())};
}

} // namespace vmesh
