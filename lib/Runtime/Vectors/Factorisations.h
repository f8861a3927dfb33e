//===- Factorisations.h - Cholesky, LU and QR, in place -------------------===//
//
// Cholesky and LU halve their columns until one vector has them all, so nearly all their work is in
// products. The code takes no branch by an element's value, since an element may be a vector.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Blocks.h"

namespace vmesh::rt {
// NOLINTNEXTLINE(misc-anonymous-namespace-in-header)
namespace {

template <typename T, typename E>
struct Factorisations : Blocks<T, E> {
  using Base = Blocks<T, E>;
  using Base::countVectors, Base::halve, Base::kWidth, Base::solve, Base::subtractProduct,
      Base::vector;
  using typename Base::Matrix, typename Base::V;
  /// So many reflections are applied at once.
  static constexpr int64_t kPanel = 16;

  /// Makes the upper triangle the U with U^T U = A, and leaves anything below it.
  static void cholesky(Matrix u, int64_t size) {
    constexpr int64_t kBand = kWidth == 1 ? 4 : 48;
    if (size > kWidth) {
      int64_t half = halve(size), rest = size - half;
      Matrix right = u.from(0, half), corner = u.from(half, half);
      cholesky(u, half);
      solve(u.transposed(), right, half, rest, /*isUpper=*/false, /*isUnit=*/false);
      for (int64_t i = 0; i < rest; i += kBand)
        subtractProduct(corner.from(i, i), right.from(0, i).transposed(), right.from(0, i),
                        lesser(kBand, rest - i), rest - i, half);
      return cholesky(corner, rest);
    }
    for (int64_t i = 0; i < size; ++i) {
      E diagonal = root(u(i, i));
      V row = vector(u, i, 0) /= diagonal;
      u(i, i) = diagonal;
      for (int64_t k = i + 1; k < size; ++k)
        vector(u, k, 0) -= u(i, k) * row;
    }
  }

  /// Factors `count` columns from `first` on, and trades whole rows. `pivots` gets their numbers.
  static void lu(Matrix a, int64_t rows, int64_t columns, Matrix pivots, int64_t first,
                 int64_t count) {
    if (count <= kWidth) {
      for (int64_t j = first; j < lesser(first + count, rows); ++j) {
        pivots(0, j) = bringUpPivot(a, rows, columns, j);
        eliminate(a.from(j, first), rows - j, j - first);
      }
      return;
    }
    int64_t half = halve(count), next = first + half;
    Matrix right = a.from(first, next);
    lu(a, rows, columns, pivots, first, half);
    solve(a.from(first, first), right, lesser(half, rows - first), count - half, /*isUpper=*/false,
          /*isUnit=*/true);
    if (next >= rows)
      return;
    subtractProduct(a.from(next, next), a.from(next, first), right, rows - next, count - half,
                    half);
    lu(a, rows, columns, pivots, next, count - half);
  }

  /// Reflection j is I - tau v v^T, with v as column j of `normals`. A panel of them is
  /// I - V G^-1 V^T, where G is a triangle of V^T V with 1 / tau on its diagonal.
  struct Reflections {
    /// Both start as zeros. `grams` has each panel's -G, one below the other.
    Matrix normals, grams;
    /// kPanel rows, as wide as what is reflected.
    Matrix room;
  };

  /// Leaves R in the upper triangle of `a`, and makes the identity `q` into Q.
  static void qr(Matrix a, Matrix q, int64_t rows, int64_t columns, const Reflections &h) {
    int64_t count = lesser(rows, columns);
    for (int64_t first = 0; first < count; first += kPanel) {
      int64_t width = lesser(kPanel, count - first), own = lesser(kPanel, columns - first);
      Matrix gram = h.grams.from(first, 0), normals = h.normals.from(first, first);
      E inverses[kPanel]; // NOLINT(modernize-avoid-c-arrays)
      for (int64_t j = 0; j < width; ++j) {
        Matrix panel = a.from(first + j, first), normal = normals.from(j, j);
        int64_t height = rows - first - j, skip = j / kWidth * kWidth;
        E diagonal = findReflection(panel.from(0, j), normal, height, inverses[j]);
        reflect(panel.from(0, skip), height, own - skip, normal, {&inverses[j], 0}, 1, false, h);
        panel(0, j) = diagonal;
      }
      subtractProduct(gram, normals.transposed(), normals, width, width, rows - first);
      for (int64_t j = 0; j < width; ++j)
        gram(j, j) = inverses[j];
      reflect(a.from(first, first + own), rows - first, columns - first - own, normals, gram, width,
              false, h);
    }
    for (int64_t first = (count - 1) / kPanel * kPanel; first >= 0; first -= kPanel)
      reflect(q.from(first, first), rows - first, count - first, h.normals.from(first, first),
              h.grams.from(first, 0), lesser(kPanel, count - first), true, h);
  }

private:
  static E of(auto number) { return E{} + static_cast<T>(number); }
  static E size(E x) { return x < 0 ? -x : x; }
  static E root(E x) {
    auto ofOne = [](T y) -> T { return sizeof y == 4 ? __builtin_sqrtf(y) : __builtin_sqrt(y); };
    if constexpr (kWidth > 1)
      x = ofOne(x);
    else
      for (int lane = 0; lane < Vectors<T>::kLanes; ++lane)
        x[lane] = ofOne(x[lane]);
    return x;
  }

  static E bringUpPivot(Matrix a, int64_t rows, int64_t columns, int64_t j) {
    E greatest = size(a(j, j)), chosen = of(j);
    for (int64_t i = j + 1; i < rows; ++i) {
      E own = size(a(i, j));
      chosen = own > greatest ? of(i) : chosen;
      greatest = own > greatest ? own : greatest;
    }
    auto trade = [&](int64_t i, auto isChosen) {
      for (int64_t nth = 0; nth < countVectors(columns); ++nth) {
        V upper = vector(a, j, nth), lower = vector(a, i, nth);
        vector(a, j, nth) = isChosen ? lower : upper;
        vector(a, i, nth) = isChosen ? upper : lower;
      }
    };
    if constexpr (kWidth > 1)
      trade(static_cast<int64_t>(chosen), true);
    else
      for (int64_t i = j + 1; i < rows; ++i)
        trade(i, chosen == of(i));
    return chosen;
  }

  /// Within one vector of each row, for the pivot in column `j` of the first.
  static void eliminate(Matrix a, int64_t rows, int64_t j) {
    V row = vector(a, 0, 0), past{};
    for (int lane = 0; kWidth > 1 && lane < kWidth; ++lane)
      past[lane] = static_cast<T>(lane - j);
    E pivot = a(0, j) == 0 ? of(1) : a(0, j);
    for (int64_t i = 1; i < rows; ++i) {
      V old = vector(a, i, 0), factor = a(i, j) / pivot - V{};
      vector(a, i, 0) = past > 0 ? old - factor * row : past < 0 ? old : factor;
    }
  }

  /// Returns what the column's first element becomes, and sets `inverse` to -1 / tau. The column is
  /// scaled, so that its squares stay in range.
  static E findReflection(Matrix column, Matrix normal, int64_t rows, E &inverse) {
    E first = column(0, 0), most{}, squares{};
    for (int64_t i = 1; i < rows; ++i)
      most = size(column(i, 0)) <= most ? most : size(column(i, 0)) + most * 0;
    E unit = size(first) > most ? size(first) : most;
    for (int64_t i = 0; i < rows; ++i)
      squares += (column(i, 0) / unit) * (column(i, 0) / unit);
    auto isDone = most == 0;
    E diagonal = (first < 0 ? unit : -unit) * root(squares);
    normal(0, 0) = isDone ? of(0) : of(1);
    for (int64_t i = 1; i < rows; ++i)
      normal(i, 0) = isDone ? of(0) : column(i, 0) / (first - diagonal);
    inverse = isDone ? of(-1) : diagonal / (first - diagonal);
    return isDone ? first : diagonal;
  }

  static void reflect(Matrix x, int64_t rows, int64_t columns, Matrix normals, Matrix gram,
                      int64_t count, bool isLastFirst, const Reflections &h) {
    for (int64_t i = 0; i < count; ++i)
      for (int64_t nth = 0; nth < countVectors(columns); ++nth)
        vector(h.room, i, nth) = V{};
    subtractProduct(h.room, normals.transposed(), x, count, columns, rows);
    solve(gram, h.room, count, columns, isLastFirst, /*isUnit=*/false);
    subtractProduct(x, normals, h.room, rows, columns, count);
  }
};

} // namespace
} // namespace vmesh::rt
