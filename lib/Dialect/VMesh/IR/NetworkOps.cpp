//===- NetworkOps.cpp - The usual layers of a neural network --------------===//

#include "OpSupport.h"
#include "vmesh/Base/Limits.h"

namespace vmesh {

static SmallVector<int64_t> getLastDims(int64_t ndim, int64_t count) {
  return llvm::to_vector(llvm::seq(ndim - count, ndim));
}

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

LogicalResult SoftmaxOp::verify() { return verifyAlongDim(*this); }

Signature SoftmaxOp::getSignature() {
  return SignatureBuilder(*this).parallelInAll(getNdim(*this)).build();
}

SmallVector<Value> SoftmaxOp::decompose(Builder &b) {
  Expr exp = shiftToZero(Expr(b, getInput()).widen(), getDim()).apply<ExpOp>();
  Expr total = exp.reduce(Combiner::Sum, getDim());
  return {(exp / total.broadcastAlong(exp.shape(), getDim())).cast(getElementType(*this))};
}

LogicalResult LogSoftmaxOp::verify() { return verifyAlongDim(*this); }

Signature LogSoftmaxOp::getSignature() {
  return SignatureBuilder(*this).parallelInAll(getNdim(*this)).build();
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

SmallVector<Value> CrossEntropyOp::decompose(Builder &b) {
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

SmallVector<Value> LayerNormOp::decompose(Builder &b) {
  Expr x = Expr(b, getInput()).widen();
  SmallVector<int64_t> dims = getLastDims(x.ndim(), getNdim(getWeight()));
  auto type = RankedTensorType::get(x.shape().drop_back(dims.size()), x.element());
  auto moments = VarMeanOp::create(b, type, type, x, b.getDenseI64ArrayAttr(dims),
                                   /*correction=*/b.getF64FloatAttr(0));
  Expr centred = x - Expr(b, moments.getMean()).broadcastAlong(x.shape(), dims);
  Expr scale = (Expr(b, moments.getVar()) + getEps()).apply<RsqrtOp>();
  Expr normal = centred * scale.broadcastAlong(x.shape(), dims);
  return {(normal * Expr(b, getWeight()).widen() + Expr(b, getBias()).widen())
              .cast(getElementType(*this))};
}

//===----------------------------------------------------------------------===//
// conv and pool
//===----------------------------------------------------------------------===//

namespace {

/// How a window slides over the last dims of a tensor.
struct Sliding {
  using Given = std::optional<ArrayRef<int64_t>>;
  SmallVector<int64_t> window, strides, padding, dilations;

  Sliding(ArrayRef<int64_t> sizes, Given givenStrides, Given givenPadding, Given givenDilations)
      : window(sizes), strides(orElse(givenStrides, 1)), padding(orElse(givenPadding, 0)),
        dilations(orElse(givenDilations, 1)) {}

  SmallVector<int64_t> orElse(Given given, int64_t value) const {
    return given ? SmallVector<int64_t>(*given) : SmallVector<int64_t>(window.size(), value);
  }

  /// The windows along the `i`th of their dims, which has `room` elements.
  std::optional<int64_t> countAlong(size_t i, int64_t room) const {
    if (padding[i] < 0 || std::max({padding[i], strides[i], dilations[i]}) > kMaxElements)
      return std::nullopt;
    return countWindows(isKnown(room) ? room + 2 * padding[i] : room, window[i], strides[i],
                        dilations[i]);
  }

  void inferSizes(Operation *op, SizeInference &sizes) const {
    Value input = op->getOperand(0);
    for (auto [i, dim] : llvm::enumerate(getLastDims(getNdim(input), std::ssize(window))))
      if (std::optional<int64_t> windows = countAlong(i, getShape(input)[dim]))
        sizes.give(op->getResult(0), dim, *windows);
  }

  LogicalResult verify(Operation *op) const {
    ArrayRef<int64_t> input = getShape(op->getOperand(0)), result = getShape(op->getResult(0));
    size_t count = window.size();
    if (strides.size() != count || padding.size() != count || dilations.size() != count ||
        input.size() < count || result.size() != input.size())
      return op->emitOpError() << "needs a stride, a padding and a dilation for each of the "
                               << count << " dims of its window, and a result of its input's rank";
    if (std::ssize(input) + std::ssize(window) > kMaxNdim)
      return op->emitOpError() << "would have windows of a tensor rank over " << kMaxNdim;
    for (auto [i, room, size] : llvm::enumerate(input.take_back(count), result.take_back(count))) {
      std::optional<int64_t> windows = countAlong(i, room);
      if (!windows)
        return op->emitOpError() << "needs strides and dilations from 1, padding from 0, and a "
                                    "window that fits in the padded input";
      if (!mayBeEqual(size, *windows))
        return op->emitOpError() << "gives " << *windows << " elements along dim "
                                 << input.size() - count + i << ", not " << size;
    }
    return verifySignature(cast<SignatureOpInterface>(op));
  }

  /// Appends the window's dims to those of `x`.
  Expr unfold(Expr x, Attribute fill) const {
    Builder &b = x.getBuilder();
    SmallVector<int64_t> dims = getLastDims(x.ndim(), std::ssize(window)), shape(x.shape());
    auto getType = [&] { return RankedTensorType::get(shape, x.element()); };
    for (auto [dim, count] : llvm::zip_equal(dims, padding)) {
      shape[dim] += 2 * count;
      if (count > 0)
        x = {b, PadOp::create(b, getType(), x, dim, count, count, fill)};
    }
    for (auto [i, dim] : llvm::enumerate(dims)) {
      shape[dim] = *countWindows(shape[dim], window[i], strides[i], dilations[i]);
      shape.push_back(window[i]);
      x = {b, UnfoldOp::create(b, getType(), x, dim, window[i], strides[i], dilations[i])};
    }
    return x;
  }
};

} // namespace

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
  return getSliding(*this).verify(*this);
}

void ConvOp::inferSizes(SizeInference &sizes) { getSliding(*this).inferSizes(*this, sizes); }

Signature ConvOp::getSignature() {
  SignatureBuilder sig(*this);
  int64_t channels = getChannelDim(*this);
  for (int64_t dim : llvm::seq(channels))
    sig.parallel().operand(0, dim).result(0, dim);
  sig.parallel().operand(1, 0).result(0, channels);
  sig.reduced(Combiner::Sum).operand(0, channels).operand(1, 1);
  return sig.linearIn(0).linearIn(1).build();
}

SmallVector<Value> ConvOp::decompose(Builder &b) {
  Sliding sliding = getSliding(*this);
  std::string batch = StringRef("ABCDEFGHIJKLMNOP").take_front(getChannelDim(*this)).str();
  std::string image = StringRef("xyzuvwst").take_front(sliding.window.size()).str();
  std::string window = StringRef("ijklmnpq").take_front(sliding.window.size()).str();
  Einsum einsum{batch + "c" + image + window, "oc" + window, batch + "o" + image};
  Expr windows = sliding.unfold(Expr(b, getInput()), nullptr);
  return {ContractOp::create(b, dropPlacements(getType()), einsum.str(), windows, getWeight())};
}

static Sliding getSliding(PoolOp op) {
  return {op.getWindow(), op.getStrides().value_or(op.getWindow()), op.getPadding(), std::nullopt};
}

LogicalResult PoolOp::verify() {
  return failure(failed(verifyCombiner(*this, getCombiner())) ||
                 failed(getSliding(*this).verify(*this)));
}

void PoolOp::inferSizes(SizeInference &sizes) { getSliding(*this).inferSizes(*this, sizes); }

Signature PoolOp::getSignature() {
  return SignatureBuilder(*this).parallelInAll(getNdim(*this) - std::ssize(getWindow())).build();
}

SmallVector<Value> PoolOp::decompose(Builder &b) {
  Expr windows = getSliding(*this).unfold(
      Expr(b, getInput()), scalar::getIdentity(getCombiner(), getElementType(*this)));
  return {windows.reduce(getCombiner(), getLastDims(windows.ndim(), std::ssize(getWindow())))};
}

} // namespace vmesh
