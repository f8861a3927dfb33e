//===- WindowOps.h - Ops that move elements along a dim -------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/WindowOps.h.inc"

namespace vmesh {

/// How many windows fit in `room` elements. Null if none does, or an argument makes no sense.
/// Unknown if `room` or `size` is.
std::optional<int64_t> countWindows(int64_t room, int64_t size, int64_t step, int64_t dilation);

} // namespace vmesh
