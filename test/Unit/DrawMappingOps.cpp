//===- DrawMappingOps.cpp - vmap and calls --------------------------------===//

#include "DrawOps.h"

namespace vmesh::test {

static void drawVmap(ProgramBuilder &b, Name op) {
  if (b.getDepth() >= kMaxDepth - 1)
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
  std::string chunks = b.choose.chance(30) ? text(" chunk_size = ", b.choose.between(1, 3)) : "";
  b.emitAll(text(op, " (", spellNames(scope.operands), ") in_dims = ", spellDims(scope.inDims),
                 " out_dims = ", spellDims(outDims), " randomness = ", randomness, chunks,
                 " {\n^bb0(", spellParameters(scope.parameters), "):\n", scope.body,
                 b.yield(scope.results), "}"),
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

OpTable listMappingOps() {
  return {
      {"vmesh.vmap", 40, drawVmap},
      {"vmesh.custom_call", 7, drawCall},
      {"func.call", 3, drawCall},
  };
}

} // namespace vmesh::test
