//===- Evaluation.h - A polynomial as ops, in the cheapest order ----------===//

#pragma once

#include "Polynomial.h"

namespace vmesh::algebra {

/// Rough times on one core, in nanoseconds: of a step of a matrix product, of an element that
/// passes through memory, and of starting a kernel.
constexpr double kStepCost = 0.02, kElementCost = 0.2, kKernelCost = 500;

/// Builds the tensor that has a dim for each of `indices`. Null if a term has too many factors or
/// dims; the caller erases what was built by then.
Value evaluate(Builder &b, const Polynomial &polynomial, ArrayRef<Index> indices, Type element,
               const IndexTable &table);

} // namespace vmesh::algebra
