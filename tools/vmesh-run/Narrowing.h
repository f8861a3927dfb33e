//===- Narrowing.h - NumPy's default types, for other ones ----------------===//

#pragma once

#include "vmesh/Base/Array.h"

namespace vmesh {

/// Any integer type serves for another, f64 for any float, and a float for a wider one, whether
/// real or complex.
bool servesFor(ElementType stored, ElementType wanted);
/// Whether that may change a value.
inline bool rounds(ElementType stored, ElementType wanted) {
  return stored != wanted && getPartType(stored) == ElementType::F64;
}

/// Fails if an integer does not fit, or a finite float would become infinite.
Result<Array> narrow(Array stored, ElementType wanted);

} // namespace vmesh
