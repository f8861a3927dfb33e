//===- DrawOrderingOps.cpp - Scans and sorts ------------------------------===//

#include "DrawOps.h"

namespace vmesh::test {

using enum ElementType;

static void drawScan(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({.minNdim = 1});
  int64_t dim = b.choose.below(x.ndim());
  const char *combiner = b.choose.oneOf({"sum", "sum", "max", "min", "prod"});
  b.emit(text(op, " ", combiner, " ", x.name, " dim = ", dim), {x},
         {x.type, ofCombined(x.bounds, combiner, x.type.shape[dim])});
}

/// Rounding could change an order.
static Tensor pickKeys(ProgramBuilder &b) { return b.pick({.minNdim = 1, .isExact = true}); }

/// The first `count` keys along `dim`, and their labels.
static Tensors getSorted(const Tensor &keys, int64_t dim, int64_t count) {
  Shape shape = keys.type.shape;
  shape[dim] = count;
  return {{{keys.type.element, shape}, keys.bounds}, {{I64, shape}}};
}

/// Mostly few, so that a shard has more than it offers.
static int64_t drawKept(ProgramBuilder &b, int64_t size) {
  return b.choose.chance(30) ? b.choose.between(0, size) : std::min(size, b.choose.between(1, 3));
}

static void drawSort(ProgramBuilder &b, Name op) {
  Tensor x = pickKeys(b);
  int64_t dim = b.choose.below(x.ndim());
  b.emitAll(text(op, " ", x.name, " dim = ", dim, b.choose.oneOf({"", " descending"})), {x},
            getSorted(x, dim, x.type.shape[dim]));
}

static void drawSortBy(ProgramBuilder &b, Name op) {
  Tensor keys = pickKeys(b), labels = b.pickOfType({I64, keys.type.shape});
  int64_t dim = b.choose.below(keys.ndim()), count = drawKept(b, keys.type.shape[dim]);
  b.emitAll(text(op, " ", spellNames({keys, labels}), " dim = ", dim,
                 b.choose.oneOf({"", " descending"})),
            {keys, labels}, getSorted(keys, dim, count));
}

static void drawTopK(ProgramBuilder &b, Name op) {
  Tensor x = pickKeys(b);
  int64_t dim = b.choose.below(x.ndim()), k = drawKept(b, x.type.shape[dim]);
  b.emitAll(text(op, " ", x.name, " dim = ", dim, " k = ", k, b.choose.oneOf({"", " smallest"})),
            {x}, getSorted(x, dim, k));
}

static void drawArgExtremum(ProgramBuilder &b, Name op) {
  Tensor x = pickKeys(b);
  int64_t dim = b.choose.below(x.ndim());
  if (x.type.shape[dim] > 0)
    b.emit(text(op, " ", x.name, " dim = ", dim), {x}, {{I64, dropDims(x.type.shape, {dim})}});
}

static void drawExtremum(ProgramBuilder &b, Name op) {
  Tensor x = pickKeys(b);
  int64_t dim = b.choose.below(x.ndim());
  Shape shape = dropDims(x.type.shape, {dim});
  if (x.type.shape[dim] > 0)
    b.emitAll(text(op, b.choose.oneOf({" max ", " min "}), x.name, " dim = ", dim), {x},
              {{{x.type.element, shape}, x.bounds}, {{I64, shape}}});
}

OpTable listOrderingOps() {
  return {
      {"vmesh.scan", 7, drawScan},          {"vmesh.sort", 3, drawSort},
      {"vmesh.sort_by", 3, drawSortBy},     {"vmesh.top_k", 4, drawTopK},
      {"vmesh.argmax", 2, drawArgExtremum}, {"vmesh.argmin", 2, drawArgExtremum},
      {"vmesh.extremum", 2, drawExtremum},
  };
}

} // namespace vmesh::test
