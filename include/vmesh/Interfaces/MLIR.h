//===- MLIR.h - Lets the project name MLIR's types without a prefix -------===//

#pragma once

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"

#include <span>

namespace vmesh {

using namespace mlir; // NOLINT(google-build-using-namespace)

using Builder = mlir::ImplicitLocOpBuilder;

inline ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}
inline int64_t getNdim(Value tensor) { return std::ssize(getShape(tensor)); }
inline Type getElementType(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getElementType();
}

} // namespace vmesh
