//===- Matmul.cpp - What a call of cublasLtMatmul computes ----------------===//

#include "Matmul.h"

namespace vmesh::emu {

uint64_t Matrix::getExtent() const {
  if (getBytes() == 0)
    return 0;
  int64_t last = (batch - 1) * batchStride + (rows - 1) * rowStride + (columns - 1) * columnStride;
  return (last + 1) * getByteWidth(type);
}

std::string Matmul::findBadOperand(Memory &memory, int device) const {
  for (auto [name, matrix] : {std::pair("A", &a), {"B", &b}, {"C", &c}, {"D", &d}}) {
    uint64_t extent = matrix == &c && beta == 0 ? 0 : matrix->getExtent();
    if (extent > 0 && !memory.findFrom(device, matrix->address, extent))
      return llvm::formatv("matrix {0} of a matmul, {1} bytes at {2:x}: {3}", name, extent,
                           matrix->address, memory.describeMiss(matrix->address, extent));
  }
  return {};
}

/// Calls `visit` with each element of one matrix of the batch, and its index in row-major order.
template <typename Visitor>
static void forEachElement(Memory &memory, const Matrix &matrix, int64_t batch, Visitor visit) {
  if (matrix.getExtent() == 0)
    return;
  std::byte *data = memory.find(matrix.address, 1)->translate(matrix.address);
  auto visitAs = [&](auto zero) {
    auto *first = reinterpret_cast<decltype(zero) *>(data) + batch * matrix.batchStride;
    for (int64_t i = 0; i < matrix.rows; ++i)
      for (int64_t j = 0; j < matrix.columns; ++j)
        visit(first[i * matrix.rowStride + j * matrix.columnStride], i * matrix.columns + j);
  };
  visitElementType(matrix.type, [&](auto zero) {
    if constexpr (!std::is_integral_v<decltype(zero)>)
      visitAs(zero);
  });
}

template <typename T>
using Widened = std::conditional_t<kIsHalfWidthFloat<T>, float, T>;

template <typename Real>
static std::vector<Real> load(Memory &memory, const Matrix &matrix, int64_t batch,
                              float (*round)(float)) {
  std::vector<Real> values(matrix.rows * matrix.columns);
  forEachElement(memory, matrix, batch, [&]<typename T>(T &element, int64_t i) {
    values[i] = static_cast<Widened<T>>(element);
    if (round)
      values[i] = round(values[i]);
  });
  return values;
}

template <typename Real>
static void multiply(const Matmul &op, Memory &memory, int64_t batch) {
  int64_t m = op.d.rows, n = op.d.columns, k = op.a.columns;
  std::vector<Real> a = load<Real>(memory, op.a, batch, op.round);
  std::vector<Real> b = load<Real>(memory, op.b, batch, op.round);
  std::vector<Real> sums(m * n);
  for (int64_t i = 0; i < m; ++i)
    for (int64_t p = 0; p < k; ++p) {
      Real factor = a[i * k + p];
      for (int64_t j = 0; j < n; ++j)
        sums[i * n + j] += factor * b[p * n + j];
    }
  std::vector<Real> c;
  if (op.beta != 0)
    c = load<Real>(memory, op.c, batch, nullptr);
  forEachElement(memory, op.d, batch, [&]<typename T>(T &element, int64_t i) {
    Real scaled = Real(op.alpha) * sums[i];
    element = T(static_cast<Widened<T>>(c.empty() ? scaled : scaled + Real(op.beta) * c[i]));
  });
}

void Matmul::run(Memory &memory) const {
  for (int64_t batch = 0; batch < d.batch; ++batch)
    (d.type == ElementType::F64 ? multiply<double> : multiply<float>)(*this, memory, batch);
}

} // namespace vmesh::emu
