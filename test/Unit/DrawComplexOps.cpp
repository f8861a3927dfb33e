//===- DrawComplexOps.cpp - Complex numbers, between real operands and results ===//

#include "DrawOps.h"

namespace vmesh::test {

using enum ElementType;

/// The bounds of a complex tensor hold for each of its parts.
static Tensor drawPair(ProgramBuilder &b, const ArrayType &part) {
  Tensor re = b.pickOfType(part), im = b.pickOfType(part);
  return b.hide(
      apply(b, "vmesh.complex", {re, im}, re.bounds | im.bounds, part.element == F32 ? C64 : C128));
}

static Tensor drawStep(ProgramBuilder &b, const Tensor &z) {
  auto drawPartner = [&] { return drawPair(b, {getPartType(z.type.element), z.type.shape}); };
  int64_t kind = b.choose.below(z.ndim() > 0 ? 6 : 3);
  if (kind == 0)
    return apply(b, "vmesh.conj", {z}, z.bounds);
  if (kind <= 2) {
    Tensor w = drawPartner();
    return kind == 1 ? apply(b, "vmesh.sub", {z, w}, z.bounds + w.bounds)
                     : apply(b, "vmesh.mul", {z, w}, z.bounds * w.bounds * 2);
  }
  int64_t dim = b.choose.below(z.ndim());
  Shape shape = z.type.shape;
  Bounds summed = ofCombined(z.bounds, "sum", static_cast<double>(shape[dim]));
  if (kind == 3)
    return b.emit(text("vmesh.reduce sum ", z.name, " dims = [", dim, "]"), {z},
                  {{z.type.element, dropDims(shape, {dim})}, summed});
  if (kind == 4)
    return b.emit(text("vmesh.scan sum ", z.name, " dim = ", dim), {z}, {z.type, summed});
  ++shape[dim];
  return b.emit(text("vmesh.pad ", z.name, " dim = ", dim, " low = 1 value = ", b.choose.below(2)),
                {z}, {{z.type.element, shape}, z.bounds | Bounds{1}});
}

/// Ends with `part` of the last value, and its other part too if that is `complex` itself.
static void drawChain(ProgramBuilder &b, Name part) {
  ElementType element = b.choose.oneOf({F32, F64});
  Tensor z = drawPair(b, {element, b.drawShape(0)});
  b.choose.repeat(0, 3, [&] { z = b.hide(drawStep(b, z)); });
  for (Name op : {std::string("vmesh.real"), std::string("vmesh.imag")})
    if (part == op || part == "vmesh.complex")
      apply(b, op, {z}, z.bounds, element);
}

static void drawFft(ProgramBuilder &b, Name op) {
  ArrayType part{b.choose.oneOf({F32, F64}), b.drawShape(1)};
  int64_t dim = b.choose.below(std::ssize(part.shape)), size = part.shape[dim];
  bool isSmall = b.getDepth() < 2 && countElements(dropDims(part.shape, {dim})) <= 8;
  // The long ones are cut in two, and 131 is a prime.
  int64_t length = std::max<int64_t>(size, isSmall ? b.choose.oneOf({20, 131, 140, 262}) : 1);
  Tensor re = b.addArgument(part), x = re;
  ArrayType type{part.element == F32 ? C64 : C128, part.shape};
  if (b.choose.chance(50))
    x = b.hide(apply(b, "vmesh.complex", {re, b.addArgument(part)}, {}, type.element));
  type.shape[dim] = b.choose.chance(50) ? length : b.choose.below(length + 1);
  Bounds bounds = (re.bounds * (2.0 * static_cast<double>(size))).inexact();
  Tensor y = b.hide(b.emit(
      text(op, " ", x.name, " dim = ", dim, " length = ", length, b.choose.oneOf({"", " inverse"})),
      {x}, {type, bounds}));
  for (const char *name : {"vmesh.real", "vmesh.imag"})
    apply(b, name, {y}, bounds, part.element);
}

OpTable listComplexOps() {
  return {
      {"vmesh.complex", 2, drawChain},
      {"vmesh.real", 1, drawChain},
      {"vmesh.imag", 1, drawChain},
      {"vmesh.fft", 1, drawFft},
      // It comes as a step of the others.
      {"vmesh.conj", 0, drawChain},
  };
}

} // namespace vmesh::test
