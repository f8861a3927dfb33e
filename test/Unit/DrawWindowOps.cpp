//===- DrawWindowOps.cpp - Ops that move elements along a dim -------------===//

#include "DrawOps.h"

namespace vmesh::test {

static void drawSlice(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({.minNdim = 1});
  Shape shape = x.type.shape;
  int64_t dim = b.choose.below(x.ndim());
  int64_t start = b.choose.below(std::max<int64_t>(shape[dim], 1));
  int64_t step = b.choose.oneOf({1, 1, 2, 3});
  shape[dim] = (shape[dim] - start + step - 1) / step;
  if (b.choose.chance(50))
    shape[dim] -= b.choose.between(0, shape[dim]);
  emitMove(b, op, x, text(" dim = ", dim, " start = ", start, " step = ", step), shape);
}

static void drawReverse(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({.minNdim = 1});
  emitMove(b, op, x, text(" dim = ", b.choose.below(x.ndim())), x.type.shape);
}

static void drawPad(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({.minNdim = 1});
  ArrayType type = x.type;
  int64_t dim = b.choose.below(x.ndim()), value = b.choose.below(2);
  int64_t low = b.choose.oneOf({0, 1, 2, 7}), high = b.choose.oneOf({0, 1, 2, 7});
  type.shape[dim] += low + high;
  b.emit(
      text(op, " ", x.name, " dim = ", dim, " low = ", low, " high = ", high, " value = ", value),
      {x}, {type, x.bounds | Bounds{1}});
}

static void drawConcat(ProgramBuilder &b, Name op) {
  Tensors operands = {b.pick({.minNdim = 1})};
  Tensor result{operands[0].type, operands[0].bounds};
  int64_t dim = b.choose.below(result.ndim());
  b.choose.repeat(1, 2, [&] {
    ArrayType type = operands[0].type;
    if (b.choose.chance(60))
      type.shape[dim] = b.drawSize(countElements(dropDims(type.shape, {dim})));
    operands.push_back(b.pickOfType(type));
    result.type.shape[dim] += type.shape[dim];
    result.bounds = result.bounds | operands.back().bounds;
  });
  b.emit(text(op, " ", spellNames(operands), " dim = ", dim), operands, result);
}

static void drawUnfold(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({.minNdim = 1});
  Shape shape = x.type.shape;
  int64_t dim = b.choose.below(x.ndim());
  if (shape[dim] == 0)
    return;
  int64_t step = b.choose.between(1, 3), dilation = b.choose.between(1, 2);
  int64_t size = b.choose.between(1, std::min<int64_t>((shape[dim] - 1) / dilation + 1, 5));
  shape[dim] = countWindows(shape[dim], size, step, dilation);
  shape.push_back(size);
  emitMove(b, op, x,
           text(" dim = ", dim, " size = ", size, " step = ", step, " dilation = ", dilation),
           shape);
}

OpTable listWindowOps() {
  return {
      {"vmesh.slice", 7, drawSlice},   {"vmesh.reverse", 4, drawReverse}, {"vmesh.pad", 6, drawPad},
      {"vmesh.concat", 6, drawConcat}, {"vmesh.unfold", 5, drawUnfold},
  };
}

} // namespace vmesh::test
