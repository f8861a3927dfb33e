//===- Evaluation.h - A polynomial as ops, in the cheapest order ----------===//

#pragma once

#include "Polynomial.h"

namespace vmesh::algebra {

/// Rough times on one core, in nanoseconds: of a step of a matrix product, of an element that
/// passes through memory, and of starting a kernel.
constexpr double kStepCost = 0.02, kElementCost = 0.2, kKernelCost = 500;

struct Evaluation {
  Value sum;
  /// If the polynomial multiplies sums: the total of its terms' absolute values. Otherwise null.
  Value size;
};

/// Leaves the terms with no divisor and no mask: the atoms hold those. Null if a term has too many
/// factors or dims; the caller erases what was built by then.
std::optional<Evaluation> evaluate(Builder &b, Polynomial &polynomial, Type element);

} // namespace vmesh::algebra
