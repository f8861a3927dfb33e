//===- DrawNormalizationOps.cpp - Softmax and the norms -------------------===//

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

static void drawNormalize(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({Floats, 1});
  Shape dims = drawDims(b, x.ndim(), 1);
  double most = std::sqrt(countElements(select(x.type.shape, dims)));
  if (most == 0)
    return;
  ArrayType kept{x.type.element, dropDims(x.type.shape, dims)};
  b.emitAll(text(op, " ", x.name, " dims = ", spellDims(dims), " eps = 1.0"), {x},
            {{x.type, Bounds{std::max(most, x.bounds.size), (2 + most) * x.bounds.error}.inexact()},
             {kept, x.bounds.inexact()},
             {kept, Bounds{1, 2 * x.bounds.error}.inexact()}});
}

static void drawNormalizeGrad(ProgramBuilder &b, Name op) {
  Tensor gradient = b.pick({Floats, 1});
  Shape dims = drawDims(b, gradient.ndim(), 1);
  ArrayType kept{gradient.type.element, dropDims(gradient.type.shape, dims)};
  Tensors operands = {gradient, b.addArgument(gradient.type, {-1, 1}), b.addArgument(kept, {0, 1}),
                      b.addArgument(kept, {-1, 1})};
  b.emit(text(op, " ", spellNames(operands), " dims = ", spellDims(dims)), operands,
         {gradient.type, (gradient.bounds * 6).inexact()});
}

OpTable listNormalizationOps() {
  return {
      {"vmesh.softmax", 3, drawSoftmax},
      {"vmesh.log_softmax", 2, drawSoftmax},
      {"vmesh.cross_entropy", 3, drawCrossEntropy},
      {"vmesh.layer_norm", 2, drawLayerNorm},
      {"vmesh.normalize", 2, drawNormalize},
      {"vmesh.normalize_grad", 2, drawNormalizeGrad},
  };
}

} // namespace vmesh::test
