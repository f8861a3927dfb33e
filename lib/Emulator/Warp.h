//===- Warp.h - What the lanes of a warp get from a shuffle or a vote -----===//

#pragma once

#include "Hooks.h"

#include <span>

namespace vmesh::emu {

/// The operands of `hooks::exchange`, and its result.
struct Exchange {
  WarpOp op;
  uint32_t mask, value, lane, clamp;
  uint64_t result;
};

/// Sets the result of each lane in `mask`. They have all come, with the same op and mask.
void completeExchange(std::span<Exchange> lanes, uint32_t mask);

} // namespace vmesh::emu
