//===- MLIR.h - Lets the project name MLIR's types without a prefix -------===//

#pragma once

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"

#include <span>

namespace vmesh {

using namespace mlir; // NOLINT(google-build-using-namespace)

using Builder = mlir::ImplicitLocOpBuilder;

/// Written `none` in a list of dims.
constexpr int64_t kNoDim = -1;

inline ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}
inline int64_t getNdim(Value tensor) { return std::ssize(getShape(tensor)); }
inline int64_t getNumElements(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getNumElements();
}
inline Type getElementType(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getElementType();
}

inline bool isComplex(Value tensor) { return isa<ComplexType>(getElementType(tensor)); }

/// Whether a size is written out, and is not `?`.
inline bool isKnown(int64_t size) { return ShapedType::isStatic(size); }
/// Whether two sizes are equal, or may turn out to be.
inline bool mayBeEqual(int64_t a, int64_t b) { return a == b || !isKnown(a) || !isKnown(b); }
inline bool hasUnknownSize(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped && shaped.hasRank() && !shaped.hasStaticShape();
}
/// Of its operands or results.
inline bool hasUnknownSize(Operation *op) {
  auto isUnknown = [](Type type) { return hasUnknownSize(type); };
  return llvm::any_of(op->getOperandTypes(), isUnknown) ||
         llvm::any_of(op->getResultTypes(), isUnknown);
}

} // namespace vmesh
