//===- Arithmetic.h - Operations on single numbers ------------------------===//
//
// `T` is a wide type (see Tensor.h). Integers wrap at 64 bits here, and at their own width when
// they are stored. Anything but zero is stored as true, so on booleans a sum is `or`.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Base/ElementType.h"
#include "vmesh/Base/Placement.h"
#include "vmesh/Interfaces/MLIR.h"

#include <cmath>
#include <complex>
#include <limits>

namespace vmesh::reference {

using Complex = std::complex<double>;
template <typename T>
constexpr bool kIsComplex = std::is_same_v<T, Complex> || std::is_same_v<T, std::complex<float>>;

/// What `vmesh.cast` does to one element.
template <typename To, typename From>
To convert(From value) {
  if constexpr (kIsHalfWidthFloat<From>) {
    return convert<To>(static_cast<double>(static_cast<float>(value)));
  } else if constexpr (kIsComplex<From> && kIsComplex<To>) {
    return To(value);
  } else if constexpr (kIsComplex<From>) {
    return std::is_same_v<To, bool> ? convert<To>(value != From()) : convert<To>(value.real());
  } else if constexpr (kIsComplex<To>) {
    return To(convert<typename To::value_type>(value));
  } else if constexpr (kIsHalfWidthFloat<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value))
      return 0;
    if (value <= static_cast<From>(Limits::min()))
      return Limits::min();
    // The limit may round up to a power of two, which is itself out of range.
    if (value >= static_cast<From>(Limits::max()))
      return Limits::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// The value of a number attribute, or `absent` if it is null.
template <typename T>
T getNumber(Attribute number, T absent = 0) {
  if (!number)
    return absent;
  if (auto real = dyn_cast<FloatAttr>(number))
    return convert<T>(real.getValueAsDouble());
  auto integer = cast<IntegerAttr>(number);
  if (integer.getType().isUnsignedInteger())
    return convert<T>(integer.getValue().getZExtValue());
  return convert<T>(integer.getValue().getSExtValue());
}

/// Signed overflow is undefined in C++, so signed arithmetic is done as unsigned.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <typename T>
T add(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <typename T>
T subtract(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}

template <typename T>
T multiply(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

template <typename T>
T negate(T a) {
  return static_cast<T>(-static_cast<Wrapping<T>>(a));
}

/// Puts -0 before +0, so that a maximum does not depend on the order of its operands.
template <typename T>
bool precedes(T a, T b) {
  return a < b || (a == b && std::signbit(a) && !std::signbit(b));
}

template <typename T>
T maximum(T a, T b) {
  return std::isnan(b) || precedes(a, b) ? b : a;
}

template <typename T>
T minimum(T a, T b) {
  return std::isnan(b) || precedes(b, a) ? b : a;
}

/// For `avg` this is the sum, which the caller divides.
template <typename T>
T combine(Combiner combiner, T a, T b) {
  if constexpr (!kIsComplex<T>)
    if (combiner == Combiner::Max || combiner == Combiner::Min)
      return combiner == Combiner::Max ? maximum(a, b) : minimum(a, b);
  return combiner == Combiner::Prod ? multiply(a, b) : add(a, b);
}

/// The result of `count` elements that have been combined to `total`.
template <typename T>
T finish(Combiner combiner, T total, double count) {
  if constexpr (std::is_integral_v<T>)
    return total;
  else
    return combiner == Combiner::Avg ? total / count : total;
}

template <typename T>
T getIdentity(Combiner combiner, ElementType element) {
  if (combiner != Combiner::Max && combiner != Combiner::Min)
    return combiner == Combiner::Prod ? 1 : 0;
  bool lowest = combiner == Combiner::Max;
  return visitElementType(element, [&]<typename Stored>(Stored) {
    using Limits = std::numeric_limits<Stored>;
    if constexpr (std::is_integral_v<Stored>)
      return convert<T>(lowest ? Limits::min() : Limits::max());
    else
      return convert<T>(lowest ? -HUGE_VAL : HUGE_VAL);
  });
}

/// `forEach(fn)` calls `fn` with each of `count` numbers. The second pass makes up for what the
/// first has rounded, so numbers that are all equal have exactly that mean.
template <typename ForEach>
double computeMean(double count, ForEach forEach) {
  double rough = 0 / count, rest = 0;
  forEach([&](double x) { rough += x / count; });
  forEach([&](double x) { rest += x - rough; });
  return std::isfinite(rest) ? rough + rest / count : rough;
}

/// The inverse of std::erf. NaN outside [-1, 1].
double erfinv(double x);

} // namespace vmesh::reference
