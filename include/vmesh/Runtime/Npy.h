//===- Npy.h - NumPy's .npy files -----------------------------------------===//

#pragma once

#include "vmesh/Base/Array.h"

namespace vmesh::rt {

/// Reads format versions 1 to 3, in either byte order and in C or Fortran order.
Result<Array> readNpy(const std::string &path);

/// The bytes that precede the elements. Fails for bf16, which NumPy lacks.
Result<std::string> makeNpyHeader(const ArrayType &type);

} // namespace vmesh::rt
