//===- ComplexExpr.h - Complex arithmetic as expressions on the parts -----===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

namespace vmesh {

struct ComplexExpr {
  Expr re, im;

  /// A real tensor gets zeros as its imaginary part.
  static ComplexExpr split(Builder &b, Value tensor);
  Value join() const;

  ComplexExpr operator*(const ComplexExpr &other) const {
    return {re * other.re - im * other.im, re * other.im + im * other.re};
  }
};

} // namespace vmesh
