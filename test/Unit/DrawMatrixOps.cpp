//===- DrawMatrixOps.cpp - Factorisations and triangular solves -----------===//

#include "DrawOps.h"

namespace vmesh::test {

using enum ElementType;

/// Its diagonal outweighs the rest, so no pivot and no sign hangs on a rounding error. QR needs
/// `hasTwo`, a second below it, since a column that is zero there is not reflected.
static Tensor drawDominant(ProgramBuilder &b, int64_t rows, int64_t columns, bool hasTwo = false) {
  ElementType element = b.choose.oneOf({F32, F64});
  Shape shape = b.drawShape(0, 2, rows * columns);
  shape.insert(shape.end(), {rows, columns});
  ArrayType matrix{element, {rows, columns}};
  Tensor eye =
      b.hide(b.emitCustom({}, {{matrix, {1}, "", spellType(matrix)}}, [&](const Tensors &) {
                return "vmesh.eye {implicit_replication} : " + spellType(matrix);
              }).front());
  int64_t weight = 2 * (rows + columns) + 2;
  Bounds bounds{static_cast<double>(2 * weight)};
  Tensor diagonal = b.hide(apply(b, "vmesh.mul", {eye, scalar(b, element, weight)}, bounds));
  if (hasTwo) {
    Tensor lower = b.hide(b.emit("vmesh.pad " + diagonal.name + " dim = 0 low = 1", {diagonal},
                                 {{element, {rows + 1, columns}}, bounds}));
    lower = b.hide(b.emit("vmesh.slice " + lower.name + " dim = 0", {lower}, {matrix, bounds}));
    diagonal = b.hide(apply(b, "vmesh.add", {diagonal, lower}, bounds));
  }
  return b.hide(
      apply(b, "vmesh.add", {b.addArgument({element, shape}, {-1, 1}), diagonal}, bounds));
}

static ArrayType withLast(ArrayType type, std::initializer_list<int64_t> sizes) {
  type.shape.resize(type.shape.size() - 2);
  type.shape.insert(type.shape.end(), sizes);
  return type;
}

static void drawFactorisation(ProgramBuilder &b, Name op) {
  int64_t rows = b.choose.below(10), columns = op == "vmesh.cholesky" ? rows : b.choose.below(10);
  int64_t lesser = std::min(rows, columns);
  Tensor a = drawDominant(b, rows, columns, /*hasTwo=*/op == "vmesh.qr");
  Tensors results = {{a.type, a.bounds.inexact()}};
  if (op == "vmesh.qr")
    results = {{withLast(a.type, {rows, lesser}), Bounds{1}.inexact()},
               {withLast(a.type, {lesser, columns}), a.bounds.inexact()}};
  if (op == "vmesh.lu") {
    a = b.emit(text("vmesh.reverse ", a.name, " dim = ", a.ndim() - 2), {a}, {a.type, a.bounds});
    results.push_back({withLast({I64, a.type.shape}, {lesser})});
  }
  b.emitAll(op + " " + a.name, {a}, results);
}

static void drawTriangularSolve(ProgramBuilder &b, Name op) {
  int64_t size = b.choose.below(7);
  Tensor a = drawDominant(b, size, size);
  Tensor rhs = b.pickOfType(withLast(a.type, {size, b.drawSize(countElements(a.type.shape))}));
  bool isUnit = b.choose.chance(30);
  b.emit(text(op, " ", spellNames({a, rhs}), b.choose.oneOf({"", " upper"}), isUnit ? " unit" : ""),
         {a, rhs}, {rhs.type, (rhs.bounds * (isUnit ? 1 << size : 1)).inexact()});
}

OpTable listMatrixOps() {
  return {
      {"vmesh.cholesky", 1, drawFactorisation},
      {"vmesh.lu", 1, drawFactorisation},
      {"vmesh.qr", 1, drawFactorisation},
      {"vmesh.triangular_solve", 1, drawTriangularSolve},
  };
}

} // namespace vmesh::test
