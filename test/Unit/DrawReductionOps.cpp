//===- DrawReductionOps.cpp - Reductions and contractions -----------------===//

#include "DrawOps.h"

#include <cmath>

namespace vmesh::test {

Bounds ofCombined(Bounds each, llvm::StringRef combiner, double count) {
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
         {{drawAccumulator(b, lhs.type.element), select(sizes, resultDims)},
          lhs.bounds * rhs.bounds * depth});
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

static void drawRaggedContract(ProgramBuilder &b, Name op) {
  // The tensors are the rows that come in, the matrices, and the rows that go out.
  Terms terms = drawTerms(
      b, {{'b', {0, 1, 2}}, {'r', {0, 2}}, {'s', {0, 2}}, {'k', {0, 1}}, {'n', {1, 2}}}, 4);
  std::string idLetters;
  Shape idShape;
  for (char letter : {'r', 'b', 's'}) {
    if (terms.sizes.contains(letter) && b.choose.chance(80)) {
      idLetters += letter;
      idShape.push_back(terms.sizes[letter]);
    }
  }
  int64_t count = b.choose.between(1, 5), at = b.choose.below(std::ssize(terms.shapes[1]) + 1);
  terms.letters[1].insert(at, "*");
  terms.shapes[1].insert(terms.shapes[1].begin() + at, count);

  size_t made = b.choose.between(1, 2), given = 3 - made;
  ElementType element = b.drawElement(b.choose.chance(90) ? Floats : Numbers);
  Tensors operands = {b.pickOfType({element, terms.shapes[0]}),
                      b.pickOfType({element, terms.shapes[given]}),
                      b.addArgument({ElementType::I64, idShape}, {-1, count})};
  b.emit(text(op, " \"", terms.letters[0], ",", terms.letters[given], ",", idLetters, "->",
              terms.letters[made], "\" ", spellNames(operands)),
         operands,
         {{drawAccumulator(b, element), terms.shapes[made]},
          operands[0].bounds * operands[1].bounds * terms.countSummed(made)});
}

OpTable listReductionOps() {
  return {
      {"vmesh.reduce", 14, drawReduce},    {"vmesh.var_mean", 3, drawVarMean},
      {"vmesh.contract", 8, drawContract}, {"vmesh.ragged_contract", 3, drawRaggedContract},
      {"vmesh.matmul", 7, drawMatmul},
  };
}

} // namespace vmesh::test
