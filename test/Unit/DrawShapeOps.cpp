//===- DrawShapeOps.cpp - Shapes and placements ---------------------------===//

#include "DrawOps.h"

#include <numeric>

namespace vmesh::test {

using enum ElementType;

void emitMove(ProgramBuilder &b, Name op, const Tensor &x, Name options, Shape shape) {
  b.emit(op + " " + x.name + options, {x}, {{x.type.element, std::move(shape)}, x.bounds});
}

static void drawTranspose(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({.minNdim = 2});
  Shape dims = b.choose.permutation(x.ndim());
  emitMove(b, op, x, " dims = " + spellDims(dims), select(x.type.shape, dims));
}

static void drawBroadcastOp(ProgramBuilder &b, Name op) {
  Tensor x = b.pick();
  Shape sizes = x.type.shape;
  for (int64_t &size : sizes)
    size = size == 1 ? b.choose.between(1, 3) : size;
  llvm::append_range(sizes, b.drawShape(0, 2, countElements(sizes)));
  Shape dims = b.choose.permutation(std::ssize(sizes)), shape = sizes;
  for (auto [dim, size] : llvm::zip(dims, sizes))
    shape[dim] = size;
  dims.resize(x.ndim());
  emitMove(b, op, x, " dims = " + spellDims(dims), shape);
}

static void drawReshape(ProgramBuilder &b, Name op) {
  Tensor x = b.pick();
  // Each dim may be cut in two, and each piece may join the dim before it.
  Shape shape;
  for (int64_t size : x.type.shape) {
    int64_t major = std::gcd(size, b.choose.oneOf({1, 2, 3, 4, 6}));
    for (int64_t piece : {major, size / major})
      if (!shape.empty() && (shape.size() == 4 || !b.choose.chance(piece == 1 ? 10 : 55)))
        shape.back() *= piece;
      else if (piece != 1 || b.choose.chance(20))
        shape.push_back(piece);
  }
  emitMove(b, op, x, "", shape);
}

static void drawDynamicSlice(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({.minNdim = 1}), start = b.pickOfType({I64, {}});
  ArrayType type = x.type;
  int64_t dim = b.choose.below(x.ndim());
  type.shape[dim] -= b.choose.between(0, type.shape[dim]);
  b.emit(text(op, " ", spellNames({x, start}), " dim = ", dim), {x, start}, {type, x.bounds});
}

static void drawRedistribute(ProgramBuilder &b, Name op) {
  Tensor x = b.pick();
  if (std::string type = b.drawConstraint(x.type); type != spellType(x.type))
    b.emit(op + " " + x.name, {x}, {.type = x.type, .bounds = x.bounds, .spelledType = type});
}

static void drawAssign(ProgramBuilder &b, Name op) {
  Tensor x = b.pick();
  emitMove(b, op, x, " to " + std::to_string(b.choose.below(3)), x.type.shape);
}

OpTable listShapeOps() {
  return {
      {"vmesh.transpose", 5, drawTranspose},       {"vmesh.broadcast", 6, drawBroadcastOp},
      {"vmesh.reshape", 9, drawReshape},           {"vmesh.dynamic_slice", 5, drawDynamicSlice},
      {"vmesh.redistribute", 8, drawRedistribute}, {"vmesh.assign", 2, drawAssign},
  };
}

} // namespace vmesh::test
