//===- Matrices.cpp - Brings matrices into vectors, for a routine, and back ===//
//
// A vector holds neighbouring columns of one matrix, or, if the matrices are small and many, the
// same element of several. The routines are the same code for both.
//
//===----------------------------------------------------------------------===//

#include "Entries.h"
#include "Factorisations.h"

namespace vmesh::rt {
namespace {

/// One routine, for one matrix or one group.
template <typename T, typename E>
class Routine {
  using Math = Factorisations<T, E>;
  using Matrix = Block<E>;
  using Lanes = Vectors<T>;

public:
  static constexpr int64_t kMatrices = Lanes::kLanes / Math::kWidth;

  Routine(const Matrices &all, void *workspace)
      : all(all), rows(all.rows), columns(all.columns), diagonal(lesser(rows, columns)),
        workspace(static_cast<E *>(workspace)), a(allocate(rows, columns)) {
    if (all.routine == MatrixRoutine::Lu)
      other = allocate(1, diagonal);
    if (all.routine == MatrixRoutine::Solve && kMatrices > 1)
      other = allocate(rows, rows);
    if (all.routine == MatrixRoutine::Qr) {
      other = allocate(rows, diagonal);
      reflections = {allocate(rows, diagonal), allocate(diagonal, Math::kPanel),
                     allocate(Math::kPanel, columns)};
    }
  }

  int64_t countBytes() const { return used * static_cast<int64_t>(sizeof(E)); }

  void run(void *const *buffers, int64_t number, int64_t end) {
    first = number;
    count = lesser(kMatrices, end - first);
    Block<T> input = locate(buffers[0], all.input);
    switch (all.routine) {
    case MatrixRoutine::Cholesky:
      read(input.transposed(), all.input.batch, a, columns);
      clearBelowDiagonal(a, rows, columns);
      Math::cholesky(a, rows);
      clearBelowDiagonal(a, rows, columns);
      return write(a.transposed(), rows, columns, static_cast<T *>(buffers[1]));
    case MatrixRoutine::Lu:
      read(input, all.input.batch, a, columns);
      Math::lu(a, rows, columns, other, 0, columns);
      write(a, rows, columns, static_cast<T *>(buffers[1]));
      return write(other, 1, diagonal, static_cast<int64_t *>(buffers[2]));
    case MatrixRoutine::Qr:
      std::memset(workspace, 0, countBytes());
      read(input, all.input.batch, a, columns);
      for (int64_t i = 0; i < diagonal; ++i)
        other(i, i) += 1;
      Math::qr(a, other, rows, columns, reflections);
      clearBelowDiagonal(a, diagonal, columns);
      write(other, rows, diagonal, static_cast<T *>(buffers[1]));
      return write(a, diagonal, columns, static_cast<T *>(buffers[2]));
    case MatrixRoutine::Solve:
      read(input, all.input.batch, a, columns);
      if constexpr (kMatrices == 1)
        other = locate(buffers[1], all.triangle);
      else
        read(locate(buffers[1], all.triangle), all.triangle.batch, other, rows);
      Math::solve(other, a, rows, columns, all.isUpper, all.isUnit);
      return write(a, rows, columns, static_cast<T *>(buffers[2]));
    }
  }

private:
  /// With an odd number of vectors, the rows spread over all of a cache's sets.
  Matrix allocate(int64_t height, int64_t width) {
    int64_t step = (Math::countVectors(width) | 1) * Math::kWidth;
    used += height * step;
    return {workspace ? workspace + used - height * step : nullptr, step};
  }

  Block<T> locate(void *buffer, const Matrices::Strides &strides) const {
    return {static_cast<T *>(buffer) + strides.offset + first * strides.batch, strides.row,
            strides.column};
  }

  static T &lane(E &element, int64_t nth) { return reinterpret_cast<T *>(&element)[nth]; }

  static void clearBelowDiagonal(Matrix x, int64_t height, int64_t width) {
    for (int64_t i = 1; i < height; ++i)
      std::memset(&x(i, 0), 0, lesser(i, width) * sizeof(E));
  }

  /// `to` has its columns in order.
  static void copy(Block<T> from, Block<T> to, int64_t height, int64_t width) {
    constexpr int kLanes = Lanes::kLanes;
    for (int64_t top = 0; top < height; top += kLanes) {
      int64_t left = 0, bottom = lesser(top + kLanes, height);
      for (; from.rowStep == 1 && bottom - top == kLanes && left + kLanes <= width;
           left += kLanes) {
        typename Lanes::Square square;
        for (int j = 0; j < kLanes; ++j)
          square.rows[j] = Lanes::load(&from(top, left + j));
        square.transpose();
        for (int i = 0; i < kLanes; ++i)
          Lanes::store(square.rows[i], &to(top + i, left));
      }
      for (int64_t i = top; i < bottom; ++i) {
        if (from.columnStep == 1 && width > 1)
          std::memcpy(&to(i, 0), &from(i, 0), width * sizeof(T));
        else
          for (int64_t j = left; j < width; ++j)
            to(i, j) = from(i, j);
      }
    }
  }

  /// Lanes that no matrix or column needs get numbers too, since subnormal ones would be slow.
  void read(Block<T> from, int64_t batchStep, Matrix to, int64_t width) const {
    if constexpr (kMatrices == 1) {
      for (int64_t i = 0; i < rows; ++i)
        Math::vector(to, i, Math::countVectors(width) - 1) = typename Lanes::Type{};
      copy(from, to, rows, width);
    } else {
      for (int64_t i = 0; i < rows; ++i)
        for (int64_t j = 0; j < width; ++j)
          for (int64_t nth = 0; nth < kMatrices; ++nth)
            lane(to(i, j), nth) = (&from(i, j))[lesser(nth, count - 1) * batchStep];
    }
  }

  template <typename Stored>
  void write(Matrix from, int64_t height, int64_t width, Stored *buffer) const {
    Stored *to = buffer + first * height * width;
    if constexpr (kMatrices == 1 && std::is_same_v<Stored, T>)
      copy(from, {to, width}, height, width);
    else
      for (int64_t nth = 0; nth < count; ++nth)
        for (int64_t i = 0; i < height; ++i)
          for (int64_t j = 0; j < width; ++j)
            *to++ = static_cast<Stored>(lane(from(i, j), nth));
  }

  const Matrices &all;
  int64_t rows, columns, diagonal;
  E *workspace;
  int64_t used = 0;
  /// `other` is the pivots, Q, or the triangle.
  Matrix a, other{};
  typename Math::Reflections reflections{};
  /// The matrices that are being done.
  int64_t first = 0, count = 0;
};

template <typename T, typename E>
int64_t runAll(const Matrices &matrices, void *const *buffers, int64_t begin, int64_t end,
               void *workspace) {
  Routine<T, E> routine(matrices, workspace);
  for (; workspace && begin < end; begin += routine.kMatrices)
    routine.run(buffers, begin, end);
  return routine.countBytes();
}

template <typename T>
auto choose(bool isGrouped) {
  return isGrouped ? runAll<T, typename Vectors<T>::Type> : runAll<T, T>;
}

} // namespace

template <>
int64_t runMatrices<VMESH_VECTOR_BITS>(const Matrices &matrices, bool isGrouped,
                                       void *const *buffers, int64_t begin, int64_t end,
                                       void *workspace) {
  auto run = matrices.realBytes == 4 ? choose<float>(isGrouped) : choose<double>(isGrouped);
  return run(matrices, buffers, begin, end, workspace);
}

} // namespace vmesh::rt
