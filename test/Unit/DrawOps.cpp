//===- DrawOps.cpp - How the property test writes each op -----------------===//
//
// To add an op, write a function that picks its operands and emits it, and list it in the table at
// the end. Take each choice in a statement of its own: C++ leaves the order of arguments open.
//
//===----------------------------------------------------------------------===//

#include "ProgramBuilder.h"

#include <cmath>

namespace vmesh::test {

using enum ElementType;
using Name = const std::string &;

static Shape select(const Shape &shape, const Shape &dims) {
  Shape selected;
  for (int64_t dim : dims)
    selected.push_back(shape[dim]);
  return selected;
}

/// `least` or more of the dims, in order.
static Shape drawDims(ProgramBuilder &b, int64_t ndim, int64_t least) {
  Shape dims = b.choose.permutation(ndim);
  dims.resize(b.choose.between(least, ndim));
  llvm::sort(dims);
  return dims;
}

static Shape dropDims(Shape shape, const Shape &sortedDims) {
  for (int64_t dim : llvm::reverse(sortedDims))
    shape.erase(shape.begin() + dim);
  return shape;
}

//===----------------------------------------------------------------------===//
// Factories and random ops
//===----------------------------------------------------------------------===//

static Tensor emitFactory(ProgramBuilder &b, Name op, Tensor result) {
  return b.emitCustom({}, {std::move(result)}, [&](const Tensors &typed) {
    return op + " {implicit_replication} : " + spellTypes(typed);
  })[0];
}

static Tensor scalar(ProgramBuilder &b, ElementType element, int64_t value) {
  return b.hide(emitFactory(b, text("vmesh.full ", value), {{element, {}}, {1.0 * value}}));
}

static void drawFull(ProgramBuilder &b, Name op) {
  emitFactory(b, op + " 1", {{b.drawElement(AnyKind), b.drawShape(0)}, {1}});
}

static void drawArange(ProgramBuilder &b, Name op) {
  ArrayType type{b.drawElement(Numbers), b.drawShape(1, 1)};
  emitFactory(b, op + b.choose.oneOf({"", " start = 3 step = 2"}),
              {type, {2.0 * type.shape[0] + 3}});
}

static void drawEye(ProgramBuilder &b, Name op) {
  emitFactory(b, op, {{b.drawElement(AnyKind), b.drawShape(2, 2)}, {1}});
}

static void drawConstant(ProgramBuilder &b, Name op) {
  ArrayType type{b.drawElement(Numbers), {b.choose.between(1, 3), b.choose.between(1, 7)}};
  std::string rows = commas(llvm::seq(type.shape[0]), [&](int64_t row) {
    auto spell = [&](int64_t i) {
      return text((3 * row + i) % 5, isFloat(type.element) ? ".0" : "");
    };
    return "[" + commas(llvm::seq(type.shape[1]), spell) + "]";
  });
  b.emitCustom({}, {{type, {4}}}, [&](const Tensors &typed) {
    return text(op, " {implicit_replication} dense<[", rows, "]> : ", spellType(type),
                spellTypes(typed) == spellType(type) ? "" : " -> " + spellTypes(typed));
  });
}

static Tensor drawKey(ProgramBuilder &b) {
  Tensor key{.type = {U64, {}}, .spelledType = "tensor<ui64>"};
  std::string op = text("vmesh.key stream = ", b.choose.below(3));
  Tensor plain = b.hide(b.emitCustom({}, {key}, [&](const Tensors &) { return op; })[0]);
  if (!b.choose.chance(20))
    return plain;
  Tensors operands = {plain, b.pickOfType({I64, {}})};
  return b.hide(b.emit("vmesh.fold_in " + spellNames(operands), operands, key));
}

static void drawFromKey(ProgramBuilder &b, Name op) {
  Tensors operands = {drawKey(b), b.pickOfType({I64, b.drawShape(0)})};
  ElementType element = op == "vmesh.fold_in" ? U64 : b.choose.oneOf({U32, U64});
  b.emit(op + " " + spellNames(operands), operands, {{element, operands[1].type.shape}});
}

static OpDrawer initialiser(Name name, const char *options, int64_t minNdim) {
  return {name, 2, [=](ProgramBuilder &b, Name op) {
            ArrayType type{b.drawElement(Floats), b.drawShape(minNdim)};
            // A fan of zero has no std.
            if ((minNdim > 0 && countElements(type.shape) == 0) || !b.allowRandomOp())
              return;
            Tensor key = drawKey(b);
            emitFactory(b, text(op, " ", key.name, b.choose.oneOf({"", options})),
                        {.type = type, .bounds = Bounds{8}.inexact(), .isRandom = true});
          }};
}

static void drawDropout(ProgramBuilder &b, Name op) {
  if (!b.allowRandomOp())
    return;
  Tensor x = b.pick({Floats}), key = drawKey(b);
  b.emit(text(op, " ", key.name, ", ", x.name, " p = ", b.choose.oneOf({"0.5", "0.25"})), {x},
         {x.type, (x.bounds * 2).inexact()});
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

/// The result has the shape to which the operands broadcast.
static Tensor apply(ProgramBuilder &b, Name op, const Tensors &operands, Bounds bounds,
                    std::optional<ElementType> element = {}) {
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

static Tensor wrapBelow(ProgramBuilder &b, const Tensor &integers, int64_t limit) {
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

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

/// The bounds of `count` values, combined.
static Bounds ofCombined(Bounds each, llvm::StringRef combiner, double count) {
  if (combiner == "sum")
    return each * count;
  if (combiner == "prod") {
    double size = std::pow(std::max(each.size + each.error, 1.0), count);
    return {size, each.error > 0 ? size * count * each.error : 0};
  }
  // With no elements the result is infinite or NaN. A size of NaN keeps other ops from picking it.
  return count == 0 ? Bounds{NAN} : combiner == "avg" ? each.inexact() : each;
}

static void drawReduce(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({.minNdim = 1});
  Shape dims = drawDims(b, x.ndim(), 1);
  const char *combiner =
      b.choose.oneOf({"sum", "sum", "max", "min", "prod", isFloat(x.type.element) ? "avg" : "sum"});
  b.emit(text(op, " ", combiner, " ", x.name, " dims = ", spellDims(dims)), {x},
         {{x.type.element, dropDims(x.type.shape, dims)},
          ofCombined(x.bounds, combiner, countElements(select(x.type.shape, dims)))});
}

static void drawVarMean(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({Floats, 1});
  Shape dims = drawDims(b, x.ndim(), 1);
  int64_t correction = b.choose.below(2);
  if (countElements(select(x.type.shape, dims)) <= correction)
    return;
  ArrayType type{x.type.element, dropDims(x.type.shape, dims)};
  b.emitAll(text(op, " ", x.name, " dims = ", spellDims(dims), " correction = ", correction), {x},
            {{type, (x.bounds * x.bounds * 4).inexact()}, {type, x.bounds.inexact()}});
}

static void drawContract(ProgramBuilder &b, Name op) {
  Tensor lhs = b.pick({Numbers});
  Shape sizes = lhs.type.shape, lhsDims, rhsDims, resultDims;
  int64_t depth = 1;
  for (int64_t dim : llvm::seq(lhs.ndim())) {
    enum Role : uint8_t {
      Summed,
      Row,
      Batch
    } role = b.choose.oneOf({Summed, Summed, Row, Row, Batch});
    lhsDims.push_back(dim);
    if (role != Row)
      rhsDims.push_back(dim);
    if (role != Summed)
      resultDims.push_back(dim);
    depth *= role == Summed ? sizes[dim] : 1;
  }
  int64_t held = std::max(depth, countElements(sizes) / std::max<int64_t>(depth, 1));
  for (int64_t size : b.drawShape(0, 2, held)) {
    rhsDims.push_back(std::ssize(sizes));
    resultDims.push_back(std::ssize(sizes));
    sizes.push_back(size);
  }
  rhsDims = select(rhsDims, b.choose.permutation(std::ssize(rhsDims)));
  resultDims = select(resultDims, b.choose.permutation(std::ssize(resultDims)));
  auto letters = [](const Shape &dims) {
    std::string word;
    for (int64_t dim : dims)
      word += static_cast<char>('a' + dim);
    return word;
  };
  Tensor rhs = b.pickOfType({lhs.type.element, select(sizes, rhsDims)});
  b.emit(text(op, " \"", letters(lhsDims), ",", letters(rhsDims), "->", letters(resultDims), "\" ",
              spellNames({lhs, rhs})),
         {lhs, rhs},
         {{lhs.type.element, select(sizes, resultDims)}, lhs.bounds * rhs.bounds * depth});
}

static void drawMatmul(ProgramBuilder &b, Name op) {
  // A product takes the packed path only if each rank still has a fair amount of it.
  bool isLarge = b.getDepth() < 2 && b.choose.chance(40);
  auto large = [&] { return b.choose.oneOf<int64_t>({33, 48, 70}); };
  Tensor lhs =
      isLarge ? b.addArgument({b.drawElement(Floats), {large(), large()}}) : b.pick({Numbers, 1});
  int64_t depth = lhs.type.shape.back();
  ArrayType rhsType{lhs.type.element, {depth}}, type = lhs.type;
  type.shape.pop_back();
  if (isLarge || b.choose.chance(80)) {
    type.shape.push_back(isLarge ? large() : b.drawSize(countElements(type.shape)));
    rhsType.shape.push_back(type.shape.back());
    if (lhs.ndim() > 2 && b.choose.chance(50))
      rhsType.shape.insert(rhsType.shape.begin(),
                           b.choose.oneOf<int64_t>({type.shape[lhs.ndim() - 3], 1}));
  }
  Tensor rhs = b.pickOfType(rhsType);
  b.emit(op + " " + spellNames({lhs, rhs}), {lhs, rhs}, {type, lhs.bounds * rhs.bounds * depth});
}

//===----------------------------------------------------------------------===//
// Shapes and placements
//===----------------------------------------------------------------------===//

/// For an op that only moves the elements of `x`.
static void emitMove(ProgramBuilder &b, Name op, const Tensor &x, Name options, Shape shape) {
  b.emit(op + " " + x.name + options, {x}, {{x.type.element, std::move(shape)}, x.bounds});
}

static void drawTranspose(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({.minNdim = 2});
  Shape dims = b.choose.permutation(x.ndim());
  emitMove(b, op, x, " dims = " + spellDims(dims), select(x.type.shape, dims));
}

static void drawBroadcast(ProgramBuilder &b, Name op) {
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

//===----------------------------------------------------------------------===//
// Indexing
//===----------------------------------------------------------------------===//

/// Integers from 0 to `limit` - 1.
static Tensor drawIndex(ProgramBuilder &b, const Shape &shape, int64_t limit) {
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

//===----------------------------------------------------------------------===//
// Regions and calls
//===----------------------------------------------------------------------===//

constexpr int64_t kMaxDepth = 3;

static void drawVmap(ProgramBuilder &b, Name op) {
  if (b.getDepth() == kMaxDepth)
    return;
  if (b.mayMapAnyValue() && b.choose.chance(60)) {
    Tensor x = b.pick({.minNdim = 1});
    int64_t dim = b.choose.below(x.ndim());
    b.open({.batchSize = x.type.shape[dim]});
    b.pass(x, dim);
  } else {
    b.open({.batchSize = b.drawSize(256)});
    b.passNewBatch({b.drawElement(AnyKind), b.drawShape(0, 2)});
  }
  b.drawOps(1, b.getDepth() == 1 ? 5 : 3);
  Scope scope = b.close();

  Tensors results;
  Shape outDims;
  for (const Tensor &example : scope.results) {
    results.push_back(
        {.type = example.type, .bounds = example.bounds, .isRandom = example.isRandom});
    outDims.push_back(b.choose.below(example.ndim() + 1));
    Shape &shape = results.back().type.shape;
    shape.insert(shape.begin() + outDims.back(), *scope.batchSize);
  }
  const char *randomness =
      b.choose.oneOf({scope.hasRandomOp ? "different" : "error", "same", "different"});
  b.emitAll(text(op, " (", spellNames(scope.operands), ") in_dims = ", spellDims(scope.inDims),
                 " out_dims = ", spellDims(outDims), " randomness = ", randomness, " {\n^bb0(",
                 spellParameters(scope.parameters), "):\n", scope.body, "  vmesh.yield ",
                 spellNames(scope.results), " : ", spellTypes(scope.results), "\n}"),
            scope.operands, results);
}

static void drawCall(ProgramBuilder &b, Name op) {
  if (b.getDepth() == kMaxDepth)
    return;
  bool isBlackBox = op == "vmesh.custom_call";
  Tensor x = b.pick();
  if (isBlackBox && b.choose.chance(25) && b.declareReverse(x.type)) {
    b.emit(text(op, " @reverse(", x.name, ")"), {x}, {x.type, x.bounds});
    return;
  }
  b.open({isBlackBox ? Scope::BlackBox : Scope::Function});
  b.pass(x);
  b.drawOps(1, 3);
  Scope scope = b.close();
  b.emitAll(text(op, " ", b.addFunction(scope), "(", spellNames(scope.operands), ")"),
            scope.operands, scope.results);
}

const std::vector<OpDrawer> &getOpTable() {
  constexpr Wanted kWholeFloats{.kinds = Floats, .isExact = true};
  // Shrinking moves toward the first entry.
  static const std::vector<OpDrawer> kTable = {
      unary("vmesh.neg", {Numbers}),
      unary("vmesh.abs", {Numbers}),
      unary("vmesh.relu", {Numbers}),
      unary("vmesh.not", {Bits}),
      unary("vmesh.floor", kWholeFloats),
      unary("vmesh.ceil", kWholeFloats),
      unary("vmesh.round", kWholeFloats),
      smooth("vmesh.sin"),
      smooth("vmesh.cos"),
      smooth("vmesh.tanh"),
      smooth("vmesh.sigmoid"),
      smooth("vmesh.erf"),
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

      {"vmesh.full", 2, drawFull},
      {"vmesh.arange", 3, drawArange},
      {"vmesh.eye", 2, drawEye},
      {"vmesh.constant", 2, drawConstant},
      {"vmesh.fold_in", 1, drawFromKey},
      {"vmesh.random_bits", 2, drawFromKey},
      initialiser("vmesh.uniform", " low = -1.0 high = 2.0", 0),
      initialiser("vmesh.normal", " mean = 1.5 std = 0.5", 0),
      initialiser("vmesh.trunc_normal", " low = -1.0 high = 0.5", 0),
      initialiser("vmesh.kaiming_uniform", " fan_out", 2),
      initialiser("vmesh.kaiming_normal", " gain = 0.5", 2),
      initialiser("vmesh.xavier_uniform", " gain = 0.5", 2),
      initialiser("vmesh.xavier_normal", " gain = 0.5", 2),
      {"vmesh.dropout", 4, drawDropout},

      {"vmesh.reduce", 14, drawReduce},
      {"vmesh.var_mean", 3, drawVarMean},
      {"vmesh.contract", 8, drawContract},
      {"vmesh.matmul", 7, drawMatmul},

      {"vmesh.transpose", 5, drawTranspose},
      {"vmesh.broadcast", 6, drawBroadcast},
      {"vmesh.reshape", 9, drawReshape},
      {"vmesh.dynamic_slice", 5, drawDynamicSlice},
      {"vmesh.redistribute", 8, drawRedistribute},

      {"vmesh.gather", 7, drawGather},
      {"vmesh.scatter", 8, drawScatter},
      {"vmesh.embedding", 3, drawEmbedding},
      {"vmesh.one_hot", 2, drawOneHot},
      {"vmesh.index_add", 4, drawIndexAdd},
      {"vmesh.check", 1, drawCheck},

      {"vmesh.vmap", 32, drawVmap},
      {"vmesh.custom_call", 7, drawCall},
      {"func.call", 3, drawCall},
  };
  return kTable;
}

} // namespace vmesh::test
