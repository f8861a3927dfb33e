//===- Array.h - A dense, row-major array in host memory ------------------===//

#pragma once

#include "vmesh/Base/Buffer.h"
#include "vmesh/Base/ElementType.h"
#include "vmesh/Base/ShardGeometry.h"

namespace vmesh {

struct ArrayType {
  ElementType element = ElementType::F32;
  Shape shape;

  int64_t getByteSize() const { return countElements(shape) * getByteWidth(element); }
  /// `6x16xi64`
  std::string str() const;
  bool operator==(const ArrayType &) const = default;
};

class Array {
public:
  Array() = default;
  static Result<Array> allocate(ArrayType type);

  const ArrayType &getType() const { return type; }
  std::byte *data() const { return buffer.data(); }
  template <typename T>
  std::span<T> elements() const {
    return {reinterpret_cast<T *>(data()), static_cast<size_t>(countElements(type.shape))};
  }

  /// Nested brackets, as NumPy prints them. The middle of a large array is left out.
  std::string str() const;

private:
  ArrayType type;
  Buffer buffer;
};

} // namespace vmesh
