//===- Entries.h - The kernels that exist for each width of vector --------===//

#pragma once

#include "vmesh/Runtime/Abi.h"

namespace vmesh::rt {

template <int Bits>
void runTransform(const Transform &transform, const void *roots, const void *input, void *output,
                  int64_t begin, int64_t end, void *scratch);

/// Does matrices `begin` to `end`, with one in each lane if `isGrouped`. Returns how many bytes
/// `workspace` needs, and if that is null does nothing else.
template <int Bits>
int64_t runMatrices(const Matrices &matrices, bool isGrouped, void *const *buffers, int64_t begin,
                    int64_t end, void *workspace);

} // namespace vmesh::rt
