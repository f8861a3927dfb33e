//===- Npy.h - NumPy's .npy files -----------------------------------------===//

#pragma once

#include "vmesh/Base/Array.h"

namespace vmesh::rt {

/// Reads format versions 1 to 3, in either byte order and in C or Fortran order.
Result<Array> readNpy(const std::string &path);
/// The same for a file's contents.
Result<Array> parseNpy(std::string_view bytes);

/// Whether a shape that a file claims can be that of a tensor.
bool isWithinLimits(const Shape &shape);
/// Puts elements from a file into the host's byte order, and makes every true boolean a one.
Array decodeElements(Array stored, bool swapBytes);

/// For a process that holds only some ranks. These need a regular file.
Result<ArrayType> readNpyType(const std::string &path);
/// Just the box of the array that `rank` holds.
Result<Array> readNpyPart(const std::string &path, ElementType element,
                          const ShardGeometry &geometry, int64_t rank);
/// Writes the real elements of `rank`'s padded shard to their places in a file that has its header.
/// Nothing else may write to the file meanwhile.
Status writeNpyPart(const std::string &path, ElementType element, const ShardGeometry &geometry,
                    int64_t rank, const std::byte *shard);

/// The bytes that precede the elements. Fails for bf16, which NumPy lacks.
Result<std::string> makeNpyHeader(const ArrayType &type);

} // namespace vmesh::rt
