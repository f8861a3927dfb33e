//===- RaggedOps.h - Products in which each row picks its matrix ----------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/Einsum.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

namespace vmesh {

/// `rk,*kn,r->rn`
struct RaggedEinsum {
  static constexpr char kPicked = '*';
  Einsum product;
  std::string ids;

  static RaggedEinsum parse(StringRef equation);
  std::string str() const {
    return product.lhs + "," + product.rhs + "," + ids + "->" + product.result;
  }
  /// Whether the rows add to matrices of the result, and do not read those of an operand.
  bool scatters() const { return StringRef(product.result).contains(kPicked); }
};

} // namespace vmesh

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/RaggedOps.h.inc"

namespace vmesh {

/// Adds the patterns that make this op of a product with a gather, and of a scatter of products.
void addRaggedPatterns(RewritePatternSet &patterns);

} // namespace vmesh
