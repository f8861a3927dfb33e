//===- Bounds.cpp - What is known of a tensor's elements before it has any ===//

#include "vmesh/Interfaces/Bounds.h"

namespace vmesh {

Bounds Bounds::around(std::initializer_list<double> numbers) {
  return llvm::any_of(numbers, [](double x) { return std::isnan(x); })
             ? Bounds()
             : Bounds{std::min(numbers), std::max(numbers)};
}

Bounds Bounds::operator*(Bounds other) const {
  auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  return around({times(low, other.low), times(low, other.high), times(high, other.low),
                 times(high, other.high)});
}

} // namespace vmesh
