//===- DrawIndexingOps.cpp - Ops that take indices ------------------------===//

#include "DrawOps.h"

namespace vmesh::test {

using enum ElementType;

Tensor drawIndex(ProgramBuilder &b, const Shape &shape, int64_t limit) {
  ArrayType type{b.choose.oneOf({I64, I64, I32, U32}), shape};
  return b.choose.chance(30) ? wrapBelow(b, b.pickOfType(type), limit)
                             : b.addArgument(type, {0, limit - 1});
}

namespace {

/// What gather and scatter share.
struct Access {
  Tensor table;
  Tensors coordinates;
  /// The type of the gathered values, or of the updates.
  ArrayType values;
  /// `%table[%i] table_dims = ... index_dims = ...`
  std::string spelled;
};

} // namespace

static Access drawAccess(ProgramBuilder &b) {
  Access access{b.pick({.minNdim = 1})};
  const Shape &tableShape = access.table.type.shape;
  Shape indexed = drawDims(b, access.table.ndim(), 1), sizes = dropDims(tableShape, indexed);
  Shape indexDims;
  for (int64_t dim : llvm::seq(std::ssize(sizes)))
    if (b.choose.chance(30))
      indexDims.push_back(dim);
  for (int64_t size : b.drawShape(0, 2, countElements(sizes))) {
    indexDims.push_back(std::ssize(sizes));
    sizes.push_back(size);
  }

  bool isUnchecked = b.choose.chance(25) || llvm::is_contained(tableShape, 0);
  for (int64_t dim : indexed)
    access.coordinates.push_back(
        isUnchecked ? b.addArgument({I64, select(sizes, indexDims)}, {-2, tableShape[dim] + 1})
                    : drawIndex(b, select(sizes, indexDims), tableShape[dim]));

  Shape position = b.choose.permutation(std::ssize(sizes)), tableDims;
  access.values = {access.table.type.element, sizes};
  for (auto [dim, size] : llvm::zip(position, sizes))
    access.values.shape[dim] = size;
  for (int64_t dim = 0, kept = 0; dim < access.table.ndim(); ++dim)
    tableDims.push_back(llvm::is_contained(indexed, dim) ? -1 : position[kept++]);
  access.spelled = text(access.table.name, "[", spellNames(access.coordinates),
                        "] table_dims = ", spellDims(tableDims),
                        " index_dims = ", spellDims(select(position, indexDims)),
                        isUnchecked ? " {unchecked}" : "");
  return access;
}

static void drawGather(ProgramBuilder &b, Name op) {
  Access access = drawAccess(b);
  Tensors operands = {access.table};
  llvm::append_range(operands, access.coordinates);
  b.emit(op + " " + access.spelled, operands, {access.values, access.table.bounds});
}

static void drawScatter(ProgramBuilder &b, Name op) {
  Access access = drawAccess(b);
  Tensors operands = {b.pickOfType(access.values), access.table};
  llvm::append_range(operands, access.coordinates);
  const char *combiner = b.choose.oneOf({"sum", "", "max", "min", "prod"});
  b.emit(text(op, " ", combiner, " ", operands[0].name, " into ", access.spelled), operands,
         {access.table.type, ofCombined(operands[0].bounds | access.table.bounds, combiner,
                                        1 + countElements(access.coordinates[0].type.shape))});
}

static void drawEmbedding(ProgramBuilder &b, Name op) {
  Tensor table = b.pick({.minNdim = 2});
  if (table.ndim() > 2)
    table = b.addArgument({table.type.element, b.drawShape(2, 2)});
  const Shape &shape = table.type.shape;
  if (shape[0] == 0)
    return;
  Tensor ids = drawIndex(b, b.drawShape(0, 2, shape[1]), shape[0]);
  ArrayType type{table.type.element, ids.type.shape};
  type.shape.push_back(shape[1]);
  b.emit(op + " " + spellNames({table, ids}), {table, ids}, {type, table.bounds});
}

static void drawOneHot(ProgramBuilder &b, Name op) {
  int64_t classes = std::max<int64_t>(b.drawSize(), 1);
  Tensor labels = drawIndex(b, b.drawShape(0, 2, classes), classes);
  ArrayType type{b.drawElement(AnyKind), labels.type.shape};
  type.shape.push_back(classes);
  b.emit(text(op, " ", labels.name, " classes = ", classes), {labels}, {type, {1}});
}

static void drawIndexAdd(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({Numbers, 1});
  int64_t dim = b.choose.below(x.ndim()), size = x.type.shape[dim];
  if (size == 0)
    return;
  ArrayType source = x.type;
  int64_t count = source.shape[dim] = b.drawSize(countElements(x.type.shape) / size);
  Tensors operands = {x, drawIndex(b, {count}, size), b.pickOfType(source)};
  b.emit(text(op, " ", spellNames(operands), " dim = ", dim, b.choose.oneOf({"", " alpha = 2"})),
         operands, {x.type, x.bounds + operands[2].bounds * (2.0 * count)});
}

/// The check holds for every real element, so it fails only if it looks at padding.
static void drawCheck(ProgramBuilder &b, Name op) {
  Tensor x = b.addArgument({I64, b.drawShape(0)}, {1, 4});
  Tensors operands = {apply(b, "vmesh.compare gt", {x, scalar(b, I64, 0)}, {}, Bool), x};
  b.emitCustom(operands, {}, [&](const Tensors &) {
    return text(op, " ", spellNames(operands), " \"saw {}\" : ", spellTypes(operands));
  });
}

OpTable listIndexingOps() {
  return {
      {"vmesh.gather", 7, drawGather},       {"vmesh.scatter", 8, drawScatter},
      {"vmesh.embedding", 3, drawEmbedding}, {"vmesh.one_hot", 2, drawOneHot},
      {"vmesh.index_add", 4, drawIndexAdd},  {"vmesh.check", 1, drawCheck},
  };
}

} // namespace vmesh::test
