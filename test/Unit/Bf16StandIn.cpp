//===- Bf16StandIn.cpp - The bf16 instructions, on a CPU that has only AVX-512 ===//

#include "Bf16StandIn.h"

#ifdef __x86_64__

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cpuid.h>
#include <cstdlib>
#include <cstring>
#include <ucontext.h>

namespace vmesh::test {
namespace {

using Row = std::array<uint32_t, 16>;

struct Tiles {
  bool isConfigured;
  std::array<std::array<Row, 16>, 8> data;
};

/// What follows the opcode. `extension` has the bits that the prefix adds to each register's
/// number.
struct Operands {
  Operands(const uint8_t *&next, const greg_t *registers, unsigned extension, int64_t unit) {
    constexpr std::array kByNumber = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                      REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                      REG_R12, REG_R13, REG_R14, REG_R15};
    auto read = [&](unsigned number) { return registers[kByNumber[number]]; };
    unsigned mode = *next >> 6, low = *next & 7, highBase = (extension & 1) << 3;
    first = (*next++ >> 3 & 7) | (extension & 4) << 1;
    second = low | highBase | (extension & 2) << 3;
    isInMemory = mode != 3;
    if (isInMemory && low == 4) {
      unsigned index = (*next >> 3 & 7) | (extension & 2) << 2;
      scaled = index == 4 ? 0 : read(index) << (*next >> 6);
      low = *next++ & 7;
    }
    // No kernel has an absolute address or a constant here.
    if (mode == 0 && low == 5)
      std::abort();
    int32_t far = 0;
    if (mode == 2)
      std::memcpy(&far, next, sizeof far);
    base = read(low | highBase) + (mode == 1 ? static_cast<int8_t>(*next) * unit : far);
    next += mode == 1 ? 1 : mode == 2 ? 4 : 0;
  }

  void *locate(int64_t times = 1) const { return std::bit_cast<void *>(base + times * scaled); }

  unsigned first, second;
  bool isInMemory;
  int64_t base, scaled = 0;
};

} // namespace

static std::atomic<int64_t> products;
static thread_local Tiles tiles;

static void addPairs(uint32_t &sum, uint32_t left, uint32_t right) {
  auto half = [](uint32_t pair, int nth) {
    return std::bit_cast<float>(nth ? pair & 0xffff0000 : pair << 16);
  };
  sum = std::bit_cast<uint32_t>(std::bit_cast<float>(sum) + half(left, 1) * half(right, 1) +
                                half(left, 0) * half(right, 0));
}

/// Whether it asks for eight tiles of the full size, and has zeros wherever it must.
static bool isFullSize(const uint8_t *bytes) {
  std::array<uint8_t, 64> full = {1};
  for (size_t tile = 0; tile < 8; ++tile) {
    full[16 + 2 * tile] = 64;
    full[48 + tile] = 16;
  }
  return std::equal(full.begin(), full.end(), bytes);
}

static bool runOnTiles(const uint8_t *&next, const greg_t *registers) {
  unsigned extension = ~next[1] >> 5 & 7, third = ~next[2] >> 3 & 15,
           kind = (next[2] & 3) << 8 | next[3];
  next += 4;
  Operands x(next, registers, extension, 1);
  if (kind == 0x049) {
    // ldtilecfg or tilerelease. What the tiles held is lost.
    tiles = {x.isInMemory, {}};
    return !x.isInMemory || isFullSize(static_cast<uint8_t *>(x.locate()));
  }
  if (!tiles.isConfigured || x.first >= tiles.data.size())
    return false;
  for (int64_t i = 0; i < 16; ++i) {
    Row &row = tiles.data[x.first][i];
    if (kind == 0x349)
      row = {};
    else if (kind == 0x34b || kind == 0x14b)
      std::memcpy(&row, x.locate(i), sizeof row);
    else if (kind == 0x24b)
      std::memcpy(x.locate(i), &row, sizeof row);
    else if (kind != 0x25c || x.first == x.second || x.first == third || x.second == third)
      return false;
    for (size_t k = 0; kind == 0x25c && k < 16; ++k)
      for (size_t j = 0; j < 16; ++j)
        addPairs(row[j], tiles.data.at(x.second)[i][k], tiles.data.at(third)[k][j]);
  }
  products += kind == 0x25c;
  return true;
}

/// Calls `move` with each piece of a vector register in the saved state, and its place in `row`.
static void forEachPiece(uint8_t *state, unsigned number, Row &row, auto move) {
  static const std::array<unsigned, 8> kStarts = [] {
    std::array<unsigned, 8> starts = {0, 160};
    unsigned size = 0, rest = 0;
    for (unsigned part : {2, 6, 7})
      __get_cpuid_count(0xd, part, &size, &starts[part], &rest, &rest);
    return starts;
  }();
  auto visit = [&](unsigned part, size_t first, size_t bytes) {
    // A part whose bit is clear is all zeros, whatever is stored.
    if (uint8_t &inUse = state[512]; !(inUse >> part & 1)) {
      std::memset(state + kStarts[part], 0, 16 * bytes);
      inUse |= 1 << part;
    }
    move(state + kStarts[part] + number % 16 * bytes, &row[first], bytes);
  };
  if (number >= 16)
    return visit(7, 0, 64);
  visit(1, 0, 16);
  visit(2, 4, 16);
  visit(6, 8, 32);
}

/// vdpbf16ps on 512 bits, with no mask.
static bool runOnVectors(const uint8_t *&next, const greg_t *registers, uint8_t *state) {
  if ((next[2] & 0x87) != 0x06 || (next[3] & 0xe7) != 0x40 || next[4] != 0x52)
    return false;
  unsigned extension = ~next[1] >> 5 & 7, high = ~next[1] & 16;
  unsigned third = (~next[2] >> 3 & 15) | (~next[3] & 8) << 1;
  bool broadcasts = next[3] & 16;
  next += 5;
  Operands x(next, registers, extension, broadcasts ? 4 : 64);
  auto read = [&](unsigned number) {
    Row row;
    forEachPiece(state, number, row,
                 [](void *saved, void *own, size_t bytes) { std::memcpy(own, saved, bytes); });
    return row;
  };
  Row sums = read(x.first | high), left = read(third), right = read(x.second);
  if (x.isInMemory)
    std::memcpy(&right, x.locate(), broadcasts ? 4 : 64);
  for (size_t j = 0; j < sums.size(); ++j)
    addPairs(sums[j], left[j], right[x.isInMemory && broadcasts ? 0 : j]);
  forEachPiece(state, x.first | high, sums,
               [](void *saved, void *own, size_t bytes) { std::memcpy(saved, own, bytes); });
  ++products;
  return true;
}

static void standIn(int, siginfo_t *, void *context) {
  mcontext_t &machine = static_cast<ucontext_t *>(context)->uc_mcontext;
  const auto *next = std::bit_cast<const uint8_t *>(machine.gregs[REG_RIP]);
  bool isKnown = (next[1] & 7) == 2 &&
                 (next[0] == 0xc4 ? runOnTiles(next, machine.gregs)
                                  : next[0] == 0x62 &&
                                        runOnVectors(next, machine.gregs,
                                                     reinterpret_cast<uint8_t *>(machine.fpregs)));
  if (!isKnown)
    std::abort();
  machine.gregs[REG_RIP] = std::bit_cast<greg_t>(next);
}

Bf16StandIn::Bf16StandIn() {
  struct sigaction action{};
  action.sa_sigaction = standIn;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGILL, &action, &before);
}

Bf16StandIn::~Bf16StandIn() { sigaction(SIGILL, &before, nullptr); }

int64_t Bf16StandIn::countProducts() { return products; }

} // namespace vmesh::test

#endif
