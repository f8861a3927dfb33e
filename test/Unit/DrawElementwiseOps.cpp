//===- DrawElementwiseOps.cpp - Elementwise ops, each in its domain -------===//

#include "DrawOps.h"

namespace vmesh::test {

using enum ElementType;

Tensor apply(ProgramBuilder &b, Name op, const Tensors &operands, Bounds bounds,
             std::optional<ElementType> element) {
  ArrayType type{element.value_or(operands.back().type.element)};
  for (const Tensor &x : operands) {
    type.shape.insert(type.shape.begin(), std::max<int64_t>(x.ndim() - type.shape.size(), 0), 1);
    for (auto [size, own] : llvm::zip(llvm::reverse(type.shape), llvm::reverse(x.type.shape)))
      size = own == 1 ? size : own;
  }
  return b.emit(op + " " + spellNames(operands), operands, {type, bounds});
}

/// An operand that broadcasts to `type`.
static Tensor pickPartner(ProgramBuilder &b, ArrayType type, bool isExact = false) {
  if (b.choose.chance(30)) {
    type.shape.erase(type.shape.begin(),
                     type.shape.begin() + b.choose.below(type.shape.size() + 1));
    for (int64_t &size : type.shape)
      size = b.choose.chance(30) ? 1 : size;
  }
  return b.pickOfType(type, isExact);
}

static Tensor keep(ProgramBuilder &, const Tensor &x) { return x; }

static Tensor makeAtLeastOne(ProgramBuilder &b, const Tensor &x) {
  Tensor size = apply(b, "vmesh.abs", {x}, x.bounds);
  return apply(b, "vmesh.add", {size, scalar(b, x.type.element, 1)}, x.bounds + Bounds{1});
}

static Tensor makeAtMostHalf(ProgramBuilder &b, const Tensor &x) {
  Tensor sine = apply(b, "vmesh.sin", {x}, Bounds{1, x.bounds.error}.inexact());
  return apply(b, "vmesh.div", {sine, scalar(b, x.type.element, 2)}, sine.bounds);
}

static Tensor makeOdd(ProgramBuilder &b, const Tensor &x) {
  return apply(b, "vmesh.or", {x, scalar(b, x.type.element, 1)}, {});
}

/// Brings an operand into an op's domain.
using Domain = Tensor (*)(ProgramBuilder &, const Tensor &);

/// An op that is exact, and makes nothing greater.
static OpDrawer unary(Name name, Wanted wanted) {
  return {name, 1, [=](ProgramBuilder &b, Name op) {
            Tensor x = b.pick(wanted);
            apply(b, op, {x}, x.bounds);
          }};
}

/// On its domain, the function has a slope of at most 2, and is at most 2 or |x|.
static OpDrawer smooth(Name name, Domain domain = keep) {
  return {name, 1, [=](ProgramBuilder &b, Name op) {
            Tensor x = domain(b, b.pick({Floats}));
            apply(b, op, {x}, Bounds{std::max(x.bounds.size, 2.0), 2 * x.bounds.error}.inexact());
          }};
}

static OpDrawer binary(Name name, int weight, Kinds kinds, Bounds (*bound)(Bounds, Bounds),
                       Domain lhsDomain = keep, Domain rhsDomain = keep) {
  return {name, weight, [=](ProgramBuilder &b, Name op) {
            Tensor lhs = b.pick({kinds}), rhs = pickPartner(b, lhs.type);
            if (b.choose.chance(50))
              std::swap(lhs, rhs);
            lhs = lhsDomain(b, lhs);
            rhs = rhsDomain(b, rhs);
            apply(b, op, {lhs, rhs}, bound(lhs.bounds, rhs.bounds));
          }};
}

static Bounds ofSum(Bounds a, Bounds b) { return a + b; }
static Bounds ofProduct(Bounds a, Bounds b) { return a * b; }
static Bounds ofEither(Bounds a, Bounds b) { return a | b; }
static Bounds ofQuotient(Bounds a, Bounds b) { return (a * Bounds{1, b.error}).inexact(); }
static Bounds ofAngle(Bounds a, Bounds b) { return Bounds{2, a.error + b.error}.inexact(); }

static void drawCompare(ProgramBuilder &b, Name op) {
  Tensor lhs = b.pick({.isExact = true}), rhs = pickPartner(b, lhs.type, /*isExact=*/true);
  apply(b, op + b.choose.oneOf({" eq", " ne", " lt", " le", " gt", " ge"}), {lhs, rhs}, {}, Bool);
}

static void drawSelect(ProgramBuilder &b, Name op) {
  Tensor x = b.pick(), y = pickPartner(b, x.type);
  apply(b, op, {pickPartner(b, {Bool, x.type.shape}), x, y}, x.bounds | y.bounds);
}

Tensor wrapBelow(ProgramBuilder &b, const Tensor &integers, int64_t limit) {
  return apply(b, "vmesh.remainder", {integers, scalar(b, integers.type.element, limit)}, {});
}

static void drawCast(ProgramBuilder &b, Name op) {
  ElementType to = b.drawElement(AnyKind);
  Tensor x = b.pick({.isExact = !isFloat(to)});
  if (isFloat(to) && !isFloat(x.type.element)) {
    x = x.type.element == Bool ? x : wrapBelow(b, x, 5);
    x.bounds = {4};
  }
  apply(b, op, {x}, x.bounds, to);
}

OpTable listElementwiseOps() {
  constexpr Wanted kWholeFloats{.kinds = Floats, .isExact = true};
  return {
      unary("vmesh.neg", {Numbers}),
      unary("vmesh.abs", {Numbers}),
      unary("vmesh.relu", {Numbers}),
      unary("vmesh.not", {Bits}),
      unary("vmesh.floor", kWholeFloats),
      unary("vmesh.ceil", kWholeFloats),
      unary("vmesh.trunc", kWholeFloats),
      unary("vmesh.round", kWholeFloats),
      smooth("vmesh.sin"),
      smooth("vmesh.cos"),
      smooth("vmesh.tanh"),
      smooth("vmesh.sigmoid"),
      smooth("vmesh.erf"),
      smooth("vmesh.erfc", makeAtMostHalf),
      smooth("vmesh.exp2", makeAtMostHalf),
      smooth("vmesh.log2", makeAtLeastOne),
      smooth("vmesh.gelu"),
      smooth("vmesh.exp", makeAtMostHalf),
      smooth("vmesh.expm1", makeAtMostHalf),
      smooth("vmesh.log1p", makeAtMostHalf),
      smooth("vmesh.tan", makeAtMostHalf),
      smooth("vmesh.erfinv", makeAtMostHalf),
      smooth("vmesh.log", makeAtLeastOne),
      smooth("vmesh.sqrt", makeAtLeastOne),
      smooth("vmesh.rsqrt", makeAtLeastOne),
      binary("vmesh.add", 6, AnyKind, ofSum),
      binary("vmesh.sub", 3, Numbers, ofSum),
      binary("vmesh.mul", 6, AnyKind, ofProduct),
      binary("vmesh.div", 2, Floats, ofQuotient, keep, makeAtLeastOne),
      binary("vmesh.max", 2, AnyKind, ofEither),
      binary("vmesh.min", 2, AnyKind, ofEither),
      binary("vmesh.pow", 1, Floats, ofQuotient, makeAtLeastOne, makeAtMostHalf),
      binary("vmesh.atan2", 1, Floats, ofAngle, keep, makeAtLeastOne),
      binary("vmesh.fmod", 1, Floats, ofEither, makeAtMostHalf, makeAtLeastOne),
      binary("vmesh.copysign", 1, Floats, ofEither, keep, makeAtLeastOne),
      binary("vmesh.and", 1, Bits, ofEither),
      binary("vmesh.or", 1, Bits, ofEither),
      binary("vmesh.xor", 1, Bits, ofEither),
      binary("vmesh.shift_left", 1, Integers, ofEither),
      binary("vmesh.shift_right", 1, Integers, ofEither),
      binary("vmesh.floor_div", 1, Integers, ofEither, keep, makeOdd),
      binary("vmesh.remainder", 1, Integers, ofEither, keep, makeOdd),
      {"vmesh.compare", 3, drawCompare},
      {"vmesh.select", 4, drawSelect},
      {"vmesh.cast", 5, drawCast},
  };
}

} // namespace vmesh::test
