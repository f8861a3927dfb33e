//===- Tensor.h - The interpreter's values --------------------------------===//
//
// Elements are stored in their own type, so moving one keeps its bits. Arithmetic is done in one of
// four wide types: double for floats, int64_t for signed integers, uint64_t for unsigned ones and
// booleans, and Complex. Storing a wide value rounds or wraps it, as `vmesh.cast` does.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Arithmetic.h"
#include "vmesh/Base/Array.h"
#include "vmesh/Interfaces/MLIR.h"

#include <cstring>
#include <memory>

namespace vmesh::reference {

/// F64, I64, U64 or C128.
ElementType getWideType(ElementType type);

/// A handle: copies share their elements. Only the op that makes a tensor writes to it.
/// A position is an offset in row-major order.
class Tensor {
public:
  Tensor() = default;
  explicit Tensor(std::shared_ptr<const Array> array)
      : array(std::move(array)), width(getByteWidth(getElementType())) {}

  const ArrayType &getType() const { return array->getType(); }
  ElementType getElementType() const { return getType().element; }
  ArrayRef<int64_t> getShape() const { return getType().shape; }
  size_t getNdim() const { return getShape().size(); }
  int64_t getNumElements() const { return countElements(getType().shape); }
  std::byte *data() const { return array->data(); }

  /// `T` is a wide type.
  template <typename T>
  T get(int64_t position) const;
  template <typename T>
  void set(int64_t position, T value);

  /// Copies `count` elements from a tensor of the same element type.
  void copy(int64_t to, const Tensor &source, int64_t from, int64_t count = 1) {
    std::memcpy(data() + to * width, source.data() + from * width, count * width);
  }
  /// Copies `count` slices along `dim` from a tensor that agrees with this one on the other dims.
  void copySlices(int64_t dim, int64_t to, const Tensor &source, int64_t from, int64_t count);
  /// Sets every element to a number attribute, or to zero if it is null.
  void fill(Attribute number);
  /// Takes every element of `source`, converted if its element type is another.
  void assign(const Tensor &source);

  /// Calls `visit` with a zero of this tensor's wide type.
  template <typename Visitor>
  auto visitWideType(Visitor &&visit) const {
    return isComplex(getElementType()) ? visit(Complex()) : visitRealType(visit);
  }
  /// The same, for a tensor that cannot be complex.
  template <typename Visitor>
  auto visitRealType(Visitor &&visit) const {
    ElementType wide = getWideType(getElementType());
    if (wide == ElementType::F64)
      return visit(double{});
    if (wide == ElementType::I64)
      return visit(int64_t{});
    return visit(uint64_t{});
  }

private:
  std::shared_ptr<const Array> array;
  int64_t width = 0;
};

} // namespace vmesh::reference
