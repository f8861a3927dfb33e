//===- ElementType.cpp - The element types of arrays in memory ------------===//

#include "vmesh/Base/ElementType.h"
#include "vmesh/Base/custom_call.h"

#include <array>
#include <bit>
#include <cmath>

namespace vmesh {

static_assert(static_cast<int>(ElementType::C128) == VMESH_C128);

ElementType getPartType(ElementType type) {
  if (!isComplex(type))
    return type;
  return type == ElementType::C64 ? ElementType::F32 : ElementType::F64;
}

int64_t getByteWidth(ElementType type) {
  return countParts(type) *
         visitElementType(type, [](auto zero) -> int64_t { return sizeof zero; });
}

std::string_view getName(ElementType type) {
  constexpr std::array kNames = {"i1",   "i8",   "i16",  "i32",          "i64",
                                 "ui8",  "ui16", "ui32", "ui64",         "f16",
                                 "bf16", "f32",  "f64",  "complex<f32>", "complex<f64>"};
  return kNames[static_cast<size_t>(type)];
}

/// Drops the low `count` bits, rounding to nearest and ties to even.
static uint32_t roundOffBits(uint32_t bits, unsigned count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

Half::Half(float value) {
  float magnitude = std::fabs(value);
  if (std::isnan(value))
    bits = 0x7e00;
  else if (magnitude >= 65520.0F)
    bits = 0x7c00;
  else if (magnitude < 0x1p-14F)
    bits = static_cast<uint16_t>(std::nearbyint(magnitude * 0x1p24F));
  else
    bits = roundOffBits(std::bit_cast<uint32_t>(magnitude) - ((127 - 15) << 23), 13);
  bits |= std::signbit(value) ? 0x8000 : 0;
}

Half::operator float() const {
  int exponent = bits >> 10 & 0x1f;
  int fraction = bits & 0x3ff;
  float magnitude = static_cast<float>(fraction) * 0x1p-24F;
  if (exponent == 0x1f)
    magnitude = fraction ? NAN : INFINITY;
  else if (exponent != 0)
    magnitude = std::bit_cast<float>((exponent + 127 - 15) << 23 | fraction << 13);
  return bits & 0x8000 ? -magnitude : magnitude;
}

BFloat16::BFloat16(float value)
    : bits(std::isnan(value) ? 0x7fc0 : roundOffBits(std::bit_cast<uint32_t>(value), 16)) {}

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

} // namespace vmesh
