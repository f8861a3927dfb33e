//===- Arithmetic.cpp - Operations on single numbers ----------------------===//

#include "Arithmetic.h"

#include <numbers>

namespace vmesh::reference {

double erfinv(double x) {
  double target = std::fabs(x);
  if (target == 1)
    return x * std::numeric_limits<double>::infinity();
  if (!(target < 1))
    return std::numeric_limits<double>::quiet_NaN();

  // Winitzki's approximation has about three correct digits.
  constexpr double kA = 0.147;
  double logarithm = std::log1p(-target * target);
  double t = 2 / (std::numbers::pi * kA) + logarithm / 2;
  double y = std::sqrt(std::sqrt(t * t - logarithm / kA) - t);

  // Each step of Halley's method triples them. Near 1, only erfc keeps the digits that matter.
  for (int step = 0; step < 3; ++step) {
    double excess = target < 0.5 ? std::erf(y) - target : (1 - target) - std::erfc(y);
    double slope = 2 * std::numbers::inv_sqrtpi * std::exp(-y * y);
    y -= excess / (slope + y * excess);
  }
  return std::copysign(y, x);
}

} // namespace vmesh::reference
