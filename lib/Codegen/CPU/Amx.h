//===- Amx.h - Products of bf16 in AMX's tiles ----------------------------===//

#pragma once

#include "vmesh/Codegen/CodeBuilder.h"

namespace vmesh::cpu::amx {

/// A tile is 16 rows of 16 words, and four of them hold a square of sums of this side.
constexpr int64_t kSide = 32;
/// The pairs of the depth that one product of tiles takes.
constexpr int64_t kSteps = 16;

/// Sets the tiles up for `use`, and gives them back. `room` is 64 bytes that it may write.
void withTiles(CodeBuilder &b, Value room, function_ref<void()> use);

/// Makes `sums`, a row-major square of f32, the product of two panels of pairs, or adds that to it
/// if the i1 `addsUp` is true. `left` is row-major squares that follow each other along the depth,
/// and `right` has a row for each step. `steps` is a multiple of kSteps.
void multiply(CodeBuilder &b, Value left, Value right, Value steps, Value sums, Value addsUp,
              function_ref<void(Value step)> prefetch);

} // namespace vmesh::cpu::amx
