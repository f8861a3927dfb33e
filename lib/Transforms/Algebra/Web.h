//===- Web.h - Ops whose results are needed only by some sums -------------===//

#pragma once

#include "Polynomial.h"

namespace vmesh::algebra {

/// Whether the op's result may be much larger than what it is made from.
bool isProduct(Operation *op);

/// Ops whose results are needed only by each other, and by some sums.
struct Web {
  SetVector<Operation *> inner, sums;

  /// Follows every use of `product`. Null if an op needs it that does not lead to a sum. With
  /// `joinsProducts` the web also takes in the products that this one is multiplied with.
  static std::optional<Web> find(Operation *product, bool joinsProducts);
  /// Whether that would find a web, if `value` were a product.
  static bool leadsOnlyToSums(Value value);

private:
  bool addInputs(Operation *op);
  void addOtherProducts(Operation *op);
  bool addUser(OpOperand &use);
};

} // namespace vmesh::algebra
