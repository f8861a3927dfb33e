//===- Combining.h - A combiner as a C++ function -------------------------===//

#pragma once

#include "vmesh/Base/ElementType.h"
#include "vmesh/Base/Placement.h"

#include <cmath>
#include <functional>

namespace vmesh::rt {

/// The type in which elements of type `T` are compared.
template <typename T>
using Ordered = std::conditional_t<kIsHalfWidthFloat<T>, float, T>;

/// Calls `visit` with a zero of the type in which elements of type `T` accumulate, and with the
/// function that combines two of those. For an average that is the sum.
template <typename T, typename Visitor>
void visitCombiner(Combiner combiner, Visitor visit) {
  // Unsigned arithmetic wraps, where signed overflow is undefined.
  using Summed = std::conditional_t<std::is_integral_v<T>, uint64_t, Ordered<T>>;
  // Wide enough that the sum of equal values is exact.
  using Averaged = std::conditional_t<std::is_same_v<T, double>, long double, double>;
  using Value = Ordered<T>;
  switch (combiner) {
  case Combiner::Sum:
    return visit(Summed{}, std::plus<>());
  case Combiner::Prod:
    return visit(Summed{}, std::multiplies<>());
  case Combiner::Avg:
    return visit(Averaged{}, std::plus<>());
  case Combiner::Max:
    return visit(Value{}, [](Value a, Value b) { return b > a || std::isnan(b) ? b : a; });
  case Combiner::Min:
    return visit(Value{}, [](Value a, Value b) { return b < a || std::isnan(b) ? b : a; });
  }
}

} // namespace vmesh::rt
