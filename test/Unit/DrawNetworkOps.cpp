//===- DrawNetworkOps.cpp - The layers of a neural network ----------------===//

#include "DrawOps.h"

#include <cmath>

namespace vmesh::test {

static Bounds ofLogSoftmax(Bounds logits, int64_t classes) {
  return (logits * 2 + Bounds{std::log(classes + 1.0)}).inexact();
}

static void drawSoftmax(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({Floats, 1});
  int64_t dim = b.choose.below(x.ndim());
  b.emit(text(op, " ", x.name, " dim = ", dim), {x},
         {x.type, op == "vmesh.softmax" ? Bounds{1, x.bounds.error}.inexact()
                                        : ofLogSoftmax(x.bounds, x.type.shape[dim])});
}

static void drawCrossEntropy(ProgramBuilder &b, Name op) {
  Tensor logits = b.pick({Floats, 1});
  ArrayType type = logits.type;
  int64_t classes = type.shape.back();
  type.shape.pop_back();
  if (classes == 0)
    return;
  Tensors operands = {logits, drawIndex(b, type.shape, classes)};
  b.emit(op + " " + spellNames(operands), operands, {type, ofLogSoftmax(logits.bounds, classes)});
}

static void drawLayerNorm(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({Floats, 1});
  const Shape &shape = x.type.shape;
  ArrayType type{x.type.element, {shape.end() - b.choose.between(1, x.ndim()), shape.end()}};
  Tensor weight = b.pickOfType(type), bias = b.pickOfType(type);
  // A small eps would magnify the error of a row that is nearly constant.
  double most = std::sqrt(countElements(type.shape));
  Bounds normalised{std::max(most, x.bounds.size), (2 + most) * x.bounds.error};
  b.emit(text(op, " ", spellNames({x, weight, bias}), " eps = 1.0"), {x, weight, bias},
         {x.type, (normalised * weight.bounds + bias.bounds).inexact()});
}

namespace {

/// What conv and pool share.
struct Sliding {
  /// The input's, with a number of windows for each dim of the image.
  Shape shape;
  Shape window, strides, padding, dilations;

  std::string spell() const {
    return text(" strides = ", spellDims(strides), " padding = ", spellDims(padding));
  }
};

} // namespace

/// Slides over the last `ndim` dims, none of them empty. Without dilation, no window is all
/// padding.
static Sliding drawSliding(ProgramBuilder &b, const Shape &shape, int64_t ndim,
                           int64_t maxDilation) {
  Sliding sliding{shape};
  for (int64_t &room : llvm::drop_begin(sliding.shape, shape.size() - ndim)) {
    int64_t stride = b.choose.between(1, 3), dilation = b.choose.between(1, maxDilation);
    int64_t size = b.choose.between(1, std::min<int64_t>((room - 1) / dilation + 1, 3));
    int64_t padding = b.choose.between(0, size / 2);
    room = countWindows(room + 2 * padding, size, stride, dilation);
    sliding.window.push_back(size);
    sliding.strides.push_back(stride);
    sliding.padding.push_back(padding);
    sliding.dilations.push_back(dilation);
  }
  return sliding;
}

static void drawConv(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({Numbers, 2});
  if (countElements(x.type.shape) == 0)
    return;
  int64_t ndim = b.choose.between(1, std::min<int64_t>(x.ndim() - 1, 2));
  Sliding sliding = drawSliding(b, x.type.shape, ndim, /*maxDilation=*/2);
  int64_t &channels = sliding.shape[x.ndim() - ndim - 1];
  int64_t depth = channels * countElements(sliding.window);
  Shape weightShape = {b.drawSize(countElements(x.type.shape)), channels};
  llvm::append_range(weightShape, sliding.window);
  channels = weightShape[0];
  Tensor weight = b.pickOfType({x.type.element, weightShape});
  b.emit(text(op, " ", spellNames({x, weight}), sliding.spell(),
              " dilations = ", spellDims(sliding.dilations)),
         {x, weight}, {{x.type.element, sliding.shape}, x.bounds * weight.bounds * depth});
}

static void drawPool(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({.minNdim = 1});
  if (countElements(x.type.shape) == 0)
    return;
  int64_t ndim = b.choose.between(1, std::min<int64_t>(x.ndim(), 2));
  Sliding sliding = drawSliding(b, x.type.shape, ndim, /*maxDilation=*/1);
  const char *combiner =
      b.choose.oneOf({"max", "min", "sum", "prod", isFloat(x.type.element) ? "avg" : "max"});
  b.emit(text(op, " ", combiner, " ", x.name, " window = ", spellDims(sliding.window),
              sliding.spell()),
         {x},
         {{x.type.element, sliding.shape},
          ofCombined(x.bounds, combiner, countElements(sliding.window))});
}

OpTable listNetworkOps() {
  return {
      {"vmesh.softmax", 3, drawSoftmax},
      {"vmesh.log_softmax", 2, drawSoftmax},
      {"vmesh.cross_entropy", 3, drawCrossEntropy},
      {"vmesh.layer_norm", 3, drawLayerNorm},
      {"vmesh.conv", 4, drawConv},
      {"vmesh.pool", 4, drawPool},
  };
}

} // namespace vmesh::test
