//===- Philox.h - The generator behind every random op --------------------===//

#pragma once

#include <cstdint>

namespace vmesh::reference {

uint64_t foldIn(uint64_t key, uint64_t n);
/// The bits at position `i` of the stream of `key`.
uint64_t bits32(uint64_t key, uint64_t i);
uint64_t bits64(uint64_t key, uint64_t i);

} // namespace vmesh::reference
