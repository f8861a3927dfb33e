//===- MatrixOps.cpp - Factorisations and triangular solves ---------------===//

#include "vmesh/Dialect/VMesh/IR/MatrixOps.h"
#include "Evaluator.h"

namespace vmesh::reference {
namespace {

/// A copy of one of a batch.
struct Matrix {
  Matrix(const Tensor &all, int64_t number)
      : rows(all.getShape().drop_back().back()), columns(all.getShape().back()), number(number) {
    for (int64_t i = 0; i < rows * columns; ++i)
      elements.push_back(all.get<double>(number * rows * columns + i));
  }

  double &operator()(int64_t i, int64_t j) { return elements[i * columns + j]; }

  /// `all` may have fewer rows.
  void storeIn(Tensor all) const {
    int64_t count = all.getShape().drop_back().back() * columns;
    for (int64_t i = 0; i < count; ++i)
      all.set(number * count + i, elements[i]);
  }

  int64_t rows, columns, number;
  std::vector<double> elements;
};

} // namespace

static auto listBatch(Value matrices) {
  return llvm::seq(getNumElements(matrices) ? countElements(getShape(matrices).drop_back(2)) : 0);
}

static void evaluate(Evaluator &eval, CholeskyOp op) {
  for (int64_t number : listBatch(op.getInput())) {
    Matrix a(eval.get(op.getInput()), number), l(eval.get(op.getResult()), number);
    for (int64_t i = 0; i < a.rows; ++i) {
      for (int64_t j = 0; j <= i; ++j) {
        double rest = a(i, j);
        for (int64_t k = 0; k < j; ++k)
          rest -= l(i, k) * l(j, k);
        l(i, j) = i == j ? std::sqrt(rest) : rest / l(j, j);
      }
    }
    l.storeIn(eval.get(op.getResult()));
  }
}

static void evaluate(Evaluator &eval, LuOp op) {
  for (int64_t number : listBatch(op.getInput())) {
    Matrix a(eval.get(op.getInput()), number);
    int64_t count = std::min(a.rows, a.columns);
    for (int64_t k = 0; k < count; ++k) {
      int64_t best = k;
      for (int64_t i = k + 1; i < a.rows && !std::isnan(a(best, k)); ++i)
        best = std::abs(a(i, k)) <= std::abs(a(best, k)) ? best : i;
      eval.get(op.getPivots()).set(number * count + k, best);
      for (int64_t j = 0; j < a.columns; ++j)
        std::swap(a(k, j), a(best, j));
      for (int64_t i = k + 1; i < a.rows; ++i) {
        a(i, k) /= a(k, k) == 0 ? 1 : a(k, k);
        for (int64_t j = k + 1; j < a.columns; ++j)
          a(i, j) -= a(i, k) * a(k, j);
      }
    }
    a.storeIn(eval.get(op.getFactors()));
  }
}

/// In the plane whose unit normal is `normal`.
static void reflect(Matrix &x, ArrayRef<double> normal) {
  for (int64_t j = 0; j < x.columns; ++j) {
    double along = 0;
    for (int64_t i = 0; i < x.rows; ++i)
      along += normal[i] * x(i, j);
    for (int64_t i = 0; i < x.rows; ++i)
      x(i, j) -= 2 * along * normal[i];
  }
}

static void evaluate(Evaluator &eval, QrOp op) {
  for (int64_t number : listBatch(op.getInput())) {
    Matrix a(eval.get(op.getInput()), number), q(eval.get(op.getQ()), number);
    std::vector<std::vector<double>> normals;
    for (int64_t k = 0; k < q.columns; ++k) {
      q(k, k) = 1;
      std::vector<double> normal(a.rows);
      double below = 0;
      for (int64_t i = k + 1; i < a.rows; ++i)
        below = std::hypot(below, normal[i] = a(i, k));
      if (below == 0)
        continue;
      normal[k] = a(k, k) + (a(k, k) < 0 ? -1 : 1) * std::hypot(a(k, k), below);
      double length = std::hypot(normal[k], below);
      for (double &element : normal)
        element /= length;
      reflect(a, normals.emplace_back(normal));
      for (int64_t i = k + 1; i < a.rows; ++i)
        a(i, k) = 0;
    }
    for (const std::vector<double> &normal : llvm::reverse(normals))
      reflect(q, normal);
    q.storeIn(eval.get(op.getQ()));
    a.storeIn(eval.get(op.getR()));
  }
}

static void evaluate(Evaluator &eval, TriangularSolveOp op) {
  for (int64_t number : listBatch(op.getRhs())) {
    Matrix a(eval.get(op.getMatrix()), number), x(eval.get(op.getRhs()), number);
    auto inOrder = [&](int64_t turn) { return op.getUpper() ? a.rows - 1 - turn : turn; };
    for (int64_t j = 0; j < x.columns; ++j) {
      for (int64_t turn = 0; turn < a.rows; ++turn) {
        int64_t i = inOrder(turn);
        for (int64_t earlier = 0; earlier < turn; ++earlier)
          x(i, j) -= a(i, inOrder(earlier)) * x(inOrder(earlier), j);
        x(i, j) /= op.getUnit() ? 1 : a(i, i);
      }
    }
    x.storeIn(eval.get(op.getResult()));
  }
}

void addMatrixOps(OpTable &table) {
  table.add<CholeskyOp>(evaluate);
  table.add<LuOp>(evaluate);
  table.add<QrOp>(evaluate);
  table.add<TriangularSolveOp>(evaluate);
}

} // namespace vmesh::reference
