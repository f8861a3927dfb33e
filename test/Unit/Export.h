//===- Export.h - Drawn programs as cases of the GPU kit ------------------===//

#pragma once

#include "vmesh/Base/Result.h"

#include <cstdint>

namespace vmesh::test {

/// Writes `count` programs as kit/stored.py describes. With `everyOp` it goes on until each op is
/// in one of them.
Status exportPrograms(const std::string &folder, uint64_t firstSeed, uint64_t count, bool everyOp);

} // namespace vmesh::test
