//===- Matmul.h - What a call of cublasLtMatmul computes ------------------===//

#pragma once

#include "Memory.h"
#include "vmesh/Base/ElementType.h"

namespace vmesh::emu {

/// A batch of matrices, after any transpose. Strides are in elements.
struct Matrix {
  ElementType type;
  int64_t batch, rows, columns;
  int64_t batchStride, rowStride, columnStride;
  uint64_t address = 0;

  /// From its first byte to its last.
  uint64_t getExtent() const;
  uint64_t getBytes() const { return batch * rows * columns * getByteWidth(type); }
};

/// d = alpha a b + beta c. If beta is 0, c is not read.
struct Matmul {
  Matrix a, b, c, d;
  double alpha = 1, beta = 0;
  /// What is done to the elements of f32 operands before they are multiplied, if anything.
  float (*round)(float) = nullptr;

  /// The message, if an operand is not all in memory that the device can reach.
  std::string findBadOperand(Memory &memory, int device) const;
  void run(Memory &memory) const;
};

} // namespace vmesh::emu
