//===- Philox.cpp - The generator behind every random op ------------------===//

#include "Philox.h"

#include <array>
#include <cstddef>

namespace vmesh::reference {

using Words = std::array<uint32_t, 4>;

static uint32_t low(uint64_t x) { return static_cast<uint32_t>(x); }
static uint32_t high(uint64_t x) { return static_cast<uint32_t>(x >> 32); }

/// Philox4x32-10, at the counter (a, b).
static Words philox(uint64_t key, uint64_t a, uint32_t b) {
  Words words = {low(a), high(a), b, 0};
  uint32_t key0 = low(key), key1 = high(key);
  for (int round = 0; round < 10; ++round) {
    uint64_t first = uint64_t{0xD2511F53} * words[0], second = uint64_t{0xCD9E8D57} * words[2];
    words = {high(second) ^ words[1] ^ key0, low(second), high(first) ^ words[3] ^ key1,
             low(first)};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return words;
}

static uint64_t getPair(const Words &words, size_t pair) {
  return words[2 * pair] | uint64_t{words[2 * pair + 1]} << 32;
}

uint64_t foldIn(uint64_t key, uint64_t n) { return getPair(philox(key, n, 1), 0); }
uint64_t bits32(uint64_t key, uint64_t i) { return philox(key, i / 4, 0)[i % 4]; }
uint64_t bits64(uint64_t key, uint64_t i) { return getPair(philox(key, i / 2, 0), i % 2); }

} // namespace vmesh::reference
