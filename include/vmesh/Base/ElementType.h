//===- ElementType.h - The element types of arrays in memory --------------===//

#pragma once

#include <cstdint>
#include <string_view>

namespace vmesh {

/// The values are part of the runtime's ABI, and match VMESH_* in custom_call.h.
enum class ElementType : int32_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  /// A pair of f32, the real part first.
  C64,
  C128
};

inline bool isComplex(ElementType type) { return type >= ElementType::C64; }
/// The type of a complex number's parts, and otherwise the type itself.
ElementType getPartType(ElementType type);
inline int64_t countParts(ElementType type) { return isComplex(type) ? 2 : 1; }

int64_t getByteWidth(ElementType type);
/// The type as a module spells it: `i1`, `ui8`, `f32`.
std::string_view getName(ElementType type);

/// IEEE binary16. Conversions round to nearest, ties to even.
struct Half {
  uint16_t bits = 0;
  Half() = default;
  explicit Half(float value);
  explicit operator float() const;
};

/// The upper half of an f32.
struct BFloat16 {
  uint16_t bits = 0;
  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const;
};

template <typename T>
constexpr bool kIsHalfWidthFloat = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

/// Calls `visit` with a zero of the C++ type that stores `type`, or each part of it if it is
/// complex.
template <typename Visitor>
auto visitElementType(ElementType type, Visitor &&visit) {
  // clang-format off
  switch (type) {
  case ElementType::Bool: return visit(bool{});
  case ElementType::I8: return visit(int8_t{});
  case ElementType::I16: return visit(int16_t{});
  case ElementType::I32: return visit(int32_t{});
  case ElementType::I64: return visit(int64_t{});
  case ElementType::U8: return visit(uint8_t{});
  case ElementType::U16: return visit(uint16_t{});
  case ElementType::U32: return visit(uint32_t{});
  case ElementType::U64: return visit(uint64_t{});
  case ElementType::F16: return visit(Half{});
  case ElementType::BF16: return visit(BFloat16{});
  case ElementType::F32: case ElementType::C64: return visit(float{});
  case ElementType::F64: case ElementType::C128: break;
  }
  // clang-format on
  return visit(double{});
}

} // namespace vmesh
