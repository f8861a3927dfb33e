//===- Blocks.h - Matrices in vectors, their products and their triangular solves ===//

#pragma once

#include "Vectors.h"
#include "vmesh/Runtime/Abi.h"

namespace vmesh::rt {
// NOLINTNEXTLINE(misc-anonymous-namespace-in-header)
namespace {

template <typename E>
struct Block {
  E *data;
  int64_t rowStep, columnStep = 1;

  E &operator()(int64_t i, int64_t j) const { return data[i * rowStep + j * columnStep]; }
  Block from(int64_t i, int64_t j) const { return {&(*this)(i, j), rowStep, columnStep}; }
  Block transposed() const { return {data, columnStep, rowStep}; }
};

/// `E` is an element: a `T`, or a vector of them with one from each matrix of a group.
template <typename T, typename E>
struct Blocks {
  using V = typename Vectors<T>::Type;
  using Matrix = Block<E>;
  /// The columns that a vector has.
  static constexpr int64_t kWidth = std::is_same_v<E, T> ? Vectors<T>::kLanes : 1;

  /// In a matrix that is *in vectors*, the columns are neighbours, and each row starts a vector and
  /// has room to end one.
  static V &vector(Matrix x, int64_t i, int64_t nth) {
    return reinterpret_cast<V *>(x.data + i * x.rowStep)[nth];
  }
  static int64_t countVectors(int64_t columns) { return (columns + kWidth - 1) / kWidth; }
  /// About half of `count`, in whole vectors.
  static int64_t halve(int64_t count) { return countVectors(count / 2) * kWidth; }

  /// c -= a b, where b and c are in vectors.
  static void subtractProduct(Matrix c, Matrix a, Matrix b, int64_t rows, int64_t columns,
                              int64_t depth) {
    // So many rows of a panel of b stay in the L1 cache.
    constexpr int64_t kSlab = 96, kWorthAsking = 1 << 22;
    for (int64_t k = 0; k < depth; k += kSlab) {
      int64_t count = lesser(kSlab, depth - k);
      if (rows * columns * count >= kWorthAsking && vmesh_rt_must_stop())
        return;
      subtractPanels<VMESH_VECTOR_BITS == 512 ? 4 : 2>(c, a.from(0, k), b.from(k, 0), rows,
                                                       countVectors(columns), count);
    }
  }

  /// Replaces x, which is in vectors, with the solution of a y = x.
  static void solve(Matrix a, Matrix x, int64_t size, int64_t columns, bool isUpper, bool isUnit) {
    if (isUpper) {
      a = {&a(size - 1, size - 1), -a.rowStep, -a.columnStep};
      x = {&x(size - 1, 0), -x.rowStep};
    }
    solveLower(a, x, size, columns, isUnit);
  }

private:
  /// The elements of a group need a register each, and are not broadcast from memory.
  static constexpr int kTileRows = kWidth == 1 ? 4 : 6;

  template <int Count>
  static void subtractPanels(Matrix c, Matrix a, Matrix b, int64_t rows, int64_t vectors,
                             int64_t depth) {
    for (; vectors >= Count; vectors -= Count, c.data += Count * kWidth, b.data += Count * kWidth)
      subtractTiles<kTileRows, Count>(c, a, b, rows, depth);
    if constexpr (Count > 1)
      subtractPanels<Count / 2>(c, a, b, rows, vectors, depth);
  }

  template <int Rows, int Count>
  static void subtractTiles(Matrix c, Matrix a, Matrix b, int64_t rows, int64_t depth) {
    for (; rows >= Rows; rows -= Rows, c = c.from(Rows, 0), a = a.from(Rows, 0)) {
      V sums[Rows][Count] = {}; // NOLINT(modernize-avoid-c-arrays)
      for (int64_t k = 0; k < depth; ++k)
        for (int i = 0; i < Rows; ++i)
          for (int nth = 0; nth < Count; ++nth)
            sums[i][nth] += a(i, k) * vector(b, k, nth);
      for (int i = 0; i < Rows; ++i)
        for (int nth = 0; nth < Count; ++nth)
          vector(c, i, nth) -= sums[i][nth];
    }
    if constexpr (Rows > 1)
      subtractTiles<(Rows == 6 ? 4 : Rows / 2), Count>(c, a, b, rows, depth);
  }

  static void solveLower(Matrix a, Matrix x, int64_t size, int64_t columns, bool isUnit) {
    if (size > kTileRows) {
      int64_t half = (size / kTileRows + 1) / 2 * kTileRows;
      solveLower(a, x, half, columns, isUnit);
      subtractProduct(x.from(half, 0), a.from(half, 0), x, size - half, columns, half);
      return solveLower(a.from(half, half), x.from(half, 0), size - half, columns, isUnit);
    }
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t nth = 0; nth < countVectors(columns); ++nth) {
        V rest = vector(x, i, nth);
        for (int64_t k = 0; k < i; ++k)
          rest -= a(i, k) * vector(x, k, nth);
        vector(x, i, nth) = isUnit ? rest : rest / a(i, i);
      }
    }
  }
};

} // namespace
} // namespace vmesh::rt
