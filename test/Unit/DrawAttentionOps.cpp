//===- DrawAttentionOps.cpp - Attention and its gradient ------------------===//

#include "DrawOps.h"

namespace vmesh::test {

using enum ElementType;

static Shape append(Shape shape, std::initializer_list<int64_t> sizes) {
  shape.insert(shape.end(), sizes);
  return shape;
}

/// A shape that broadcasts to `shape`.
static Shape drawBroadcast(ProgramBuilder &b, Shape shape) {
  for (int64_t &size : shape)
    size = b.choose.chance(25) ? 1 : size;
  if (b.choose.chance(30))
    shape.erase(shape.begin(), shape.begin() + b.choose.below(std::ssize(shape)));
  return shape;
}

/// The gradient comes after an attention, whose statistics it needs.
static void drawAttention(ProgramBuilder &b, Name op) {
  ElementType element = b.drawElement(Floats);
  bool hasGradient = op.ends_with("grad");
  // Now and then the keys are more than one tile.
  int64_t keys = b.getDepth() < 2 && b.choose.chance(10) ? 300 : b.drawSize(16);
  int64_t queries = b.drawSize(keys), width = b.drawSize(256), valueWidth = b.drawSize(256);
  Shape ofKeys = b.drawShape(0, 2, std::max(queries, width) * std::max(keys, valueWidth)),
        heads = ofKeys;
  if (!heads.empty())
    heads.back() *= b.choose.oneOf({1, 1, 2, 3});
  Shape rows = append(heads, {queries});
  Tensors first = {b.addArgument({element, append(rows, {width})}, {-1, 1}),
                   b.addArgument({element, append(ofKeys, {keys, width})}, {-1, 1}),
                   b.pickOfType({element, append(ofKeys, {keys, valueWidth})})};

  Tensors last;
  std::string options = b.choose.oneOf({"", " scale = 0.25"});
  auto add = [&](const char *name, ElementType type, const Shape &shape, Interval interval) {
    last.push_back(b.addArgument({type, drawBroadcast(b, shape)}, interval));
    options += text(" ", name, " ", last.back().name);
  };
  if (b.choose.chance(40))
    add("mask", b.choose.oneOf({Bool, element}), append(rows, {keys}), {-1, 1});
  if (b.choose.chance(25))
    add("limits", I64, rows, {-1, keys + 1});
  if (b.choose.chance(25)) {
    add("seeds", U64, rows, {0, 1000});
    options += " dropout = 0.25";
  }
  options += b.choose.oneOf({"", " causal"});

  auto emit = [&](Name name, Tensors operands, const Tensors &results) {
    std::string spelled = name + " " + spellNames(operands) + options;
    llvm::append_range(operands, last);
    return b.emitAll(spelled, operands, results);
  };
  ElementType wide = hasGradient && element != F64 ? F32 : drawAccumulator(b, element);
  Bounds values = (first[2].bounds * 2).inexact();
  Tensors results = emit("vmesh.attention", first,
                         {{{wide, append(rows, {valueWidth})}, values},
                          {{wide, rows}, Bounds{width + 1.0}.inexact()},
                          {{wide, rows}, Bounds{8}.inexact()}});
  if (!hasGradient)
    return;
  Tensors operands = first;
  operands.insert(operands.end(), {b.addArgument({element, results[0].type.shape}, {-1, 1}),
                                   results[1], results[2], b.addArgument({wide, rows}, {-1, 1})});
  Bounds scores = (values * static_cast<double>(valueWidth) + Bounds{2}).inexact();
  auto readers = static_cast<double>(3 * queries);
  wide = drawAccumulator(b, element);
  emit(op, operands,
       {{{wide, first[0].type.shape}, scores},
        {{wide, first[1].type.shape}, scores * readers},
        {{wide, first[2].type.shape}, Bounds{2 * readers}.inexact()}});
}

OpTable listAttentionOps() {
  return {{"vmesh.attention", 3, drawAttention}, {"vmesh.attention_grad", 2, drawAttention}};
}

} // namespace vmesh::test
