//===- ContractionOps.h - Sums of products --------------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/Einsum.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/ContractionOps.h.inc"

namespace vmesh {

/// The result has the type in which the operands accumulate.
Expr contract(const Einsum &einsum, Expr lhs, Expr rhs);

/// The core form of an op whose results of f16 or bf16 are sums: it gives them in f32, and casts
/// round them.
SmallVector<Value> accumulateAndRound(Builder &b, Operation *op);

/// Adds the pattern by which a contraction takes in the casts that widen its operands.
void addWideningPattern(RewritePatternSet &patterns);

} // namespace vmesh
