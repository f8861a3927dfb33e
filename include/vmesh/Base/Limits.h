//===- Limits.h - What vmesh refuses to go past ---------------------------===//

#pragma once

#include <cstdint>

namespace vmesh {

constexpr int64_t kMaxRanks = 65536;
constexpr int64_t kMaxThreadRanks = 256;
/// A set of axes is a bit mask.
constexpr int64_t kMaxMeshAxes = 32;
/// The tensor rank, batch dims included.
constexpr int64_t kMaxNdim = 16;
constexpr int64_t kMaxRegionDepth = 64;
/// In a module's text. It leaves room for the regions, and the brackets around each.
constexpr int64_t kMaxBracketDepth = 400;
/// Leaves room to multiply a count of elements by their width, and by padding, in 64 bits.
constexpr int64_t kMaxElements = int64_t{1} << 48;
/// The ops of one function once its calls are inlined.
constexpr int64_t kMaxInlinedOps = 2'000'000;

} // namespace vmesh
