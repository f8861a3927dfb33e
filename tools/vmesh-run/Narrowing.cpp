//===- Narrowing.cpp - NumPy's default types, for other ones --------------===//

#include "Narrowing.h"

#include <bit>
#include <cmath>
#include <sstream>
#include <utility>

namespace vmesh {

static bool isInteger(ElementType type) {
  return type >= ElementType::I8 && type <= ElementType::U64;
}

bool servesFor(ElementType stored, ElementType wanted) {
  bool isWidened = stored >= ElementType::F16 && isComplex(stored) == isComplex(wanted) &&
                   wanted > stored && wanted >= ElementType::F32;
  return stored == wanted || isWidened || (isInteger(stored) && isInteger(wanted)) ||
         (stored == ElementType::F64 && wanted >= ElementType::F16 && !isComplex(wanted)) ||
         (stored == ElementType::C128 && wanted == ElementType::C64);
}

/// An inexact result has its last bit set, so that rounding it again gives what rounding once
/// would.
static float roundToOdd(double value) {
  auto nearest = static_cast<float>(value);
  if (nearest == value || !std::isfinite(nearest) || std::bit_cast<uint32_t>(nearest) & 1)
    return nearest;
  return std::nextafter(nearest, value > nearest ? INFINITY : -INFINITY);
}

template <typename T>
constexpr bool kIsInteger = std::is_integral_v<T> && !std::is_same_v<T, bool>;

/// Returns whether the value fits.
template <typename From, typename To>
static bool narrowElement(From value, To &result) {
  if constexpr (kIsInteger<From> && kIsInteger<To>) {
    result = static_cast<To>(+value);
    return std::in_range<To>(value);
  } else if constexpr (std::is_same_v<From, double> && !std::is_integral_v<To>) {
    result = To(kIsHalfWidthFloat<To> ? roundToOdd(value) : static_cast<float>(value));
    return std::isfinite(static_cast<float>(result)) || !std::isfinite(value);
  } else if constexpr (!std::is_integral_v<From> && std::is_floating_point_v<To>) {
    result = static_cast<float>(value);
    return true;
  }
  return false;
}

Result<Array> narrow(Array stored, ElementType wanted) {
  ElementType element = stored.getType().element;
  if (element == wanted)
    return stored;
  Result<Array> array = Array::allocate({wanted, stored.getType().shape});
  int64_t count = countElements(stored.getType().shape) * countParts(wanted);
  std::ostringstream misfit;
  auto convert = [&]<typename From, typename To>(From, To) {
    const auto *source = reinterpret_cast<const From *>(stored.data());
    for (int64_t i = 0; i < count; ++i) {
      if (narrowElement(source[i], reinterpret_cast<To *>(array->data())[i]))
        continue;
      if constexpr (std::is_arithmetic_v<From>)
        misfit << +source[i];
      return false;
    }
    return true;
  };
  if (!array || visitElementType(element, [&](auto from) {
        return visitElementType(wanted, [&](auto to) { return convert(from, to); });
      }))
    return array;
  return Error{"it holds " + std::string(getName(element)) + ", and its value " + misfit.str() +
               " does not fit in " + std::string(getName(wanted))};
}

} // namespace vmesh
