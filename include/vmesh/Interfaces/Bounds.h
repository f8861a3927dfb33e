//===- Bounds.h - What is known of a tensor's elements before it has any --===//

#pragma once

#include "vmesh/Interfaces/MLIR.h"

#include <cmath>

namespace vmesh {

/// Every element lies within these, give or take rounding, or is NaN.
struct Bounds {
  double low = -HUGE_VAL, high = HUGE_VAL;

  static Bounds around(std::initializer_list<double> numbers);
  double getGreatestSize() const { return std::max(-low, high); }
  double getLeastSize() const { return std::max({low, -high, 0.0}); }

  /// For elements that come from either.
  Bounds operator|(Bounds other) const { return around({low, high, other.low, other.high}); }
  Bounds operator+(Bounds other) const { return around({low + other.low, high + other.high}); }
  Bounds operator-() const { return {-high, -low}; }
  Bounds operator*(Bounds other) const;
  Bounds max(Bounds other) const { return {std::max(low, other.low), std::max(high, other.high)}; }
  Bounds abs() const { return {getLeastSize(), getGreatestSize()}; }
  Bounds invert() const { return getLeastSize() > 0 ? around({1 / low, 1 / high}) : Bounds(); }
  Bounds root() const { return {std::sqrt(std::max(low, 0.0)), std::sqrt(std::max(high, 0.0))}; }
};

using BoundsOf = function_ref<Bounds(Value)>;

} // namespace vmesh
