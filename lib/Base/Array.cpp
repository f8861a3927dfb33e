//===- Array.cpp - A dense, row-major array in host memory ----------------===//

#include "vmesh/Base/Array.h"

#include <array>
#include <charconv>
#include <complex>

namespace vmesh {

std::string ArrayType::str() const {
  std::string text;
  for (int64_t size : shape)
    text += std::to_string(size) + "x";
  return text.append(getName(element));
}

Result<Array> Array::allocate(ArrayType type) {
  Result<Buffer> buffer = Buffer::allocate(type.getByteSize());
  if (!buffer)
    return buffer.getError();
  Array array;
  array.type = std::move(type);
  array.buffer = std::move(*buffer);
  return array;
}

/// The shortest text that reads back as the same value.
template <typename T>
static std::string formatElement(T value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (kIsHalfWidthFloat<T>) {
    return formatElement(static_cast<float>(value));
  } else if constexpr (!std::is_arithmetic_v<T>) {
    std::string imaginary = formatElement(value.imag());
    return formatElement(value.real()) + (imaginary.starts_with('-') ? "" : "+") + imaginary + "j";
  } else {
    std::array<char, 32> text{};
    return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
  }
}

template <typename T>
static void formatDims(const T *data, std::span<const int64_t> shape, size_t depth, bool shorten,
                       std::string &text) {
  if (shape.empty()) {
    text += formatElement(*data);
    return;
  }
  constexpr int64_t kEdge = 3;
  std::string separator = shape.size() == 1 ? ", " : ",\n" + std::string(depth + 1, ' ');
  int64_t stride = countElements(shape.subspan(1));
  text += "[";
  for (int64_t i = 0; i < shape[0]; ++i) {
    if (i > 0)
      text += separator;
    if (shorten && i == kEdge && shape[0] > 2 * kEdge) {
      text += "..." + separator;
      i = shape[0] - kEdge;
    }
    formatDims(data + i * stride, shape.subspan(1), depth + 1, shorten, text);
  }
  text += "]";
}

std::string Array::str() const {
  constexpr int64_t kMaxPrintedWhole = 1000;
  int64_t count = countElements(type.shape);
  if (count == 0)
    return "[]";
  std::string text;
  auto format = [&]<typename T>(T) {
    formatDims(elements<T>().data(), type.shape, 0, count > kMaxPrintedWhole, text);
  };
  if (type.element == ElementType::C64)
    format(std::complex<float>());
  else if (type.element == ElementType::C128)
    format(std::complex<double>());
  else
    visitElementType(type.element, format);
  return text;
}

} // namespace vmesh
