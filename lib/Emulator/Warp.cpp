//===- Warp.cpp - What the lanes of a warp get from a shuffle or a vote ---===//

#include "Warp.h"

#include <bit>

namespace vmesh::emu {

/// What a lane gets from one that is not in the mask, where a device gives an unspecified value.
static constexpr uint32_t kUnspecified = 0x7FFF7FFF;

/// As the PTX manual defines shfl.sync.
static uint64_t shuffle(std::span<const Exchange> lanes, int lane) {
  const Exchange &own = lanes[lane];
  int operand = own.lane & 31, segment = own.clamp >> 8 & 31;
  int first = lane & segment, bound = first | (own.clamp & 31 & ~segment);
  int source = own.op == WarpOp::Up          ? lane - operand
               : own.op == WarpOp::Down      ? lane + operand
               : own.op == WarpOp::Butterfly ? lane ^ operand
                                             : first | (operand & ~segment);
  if (own.op == WarpOp::Up ? source < bound : source > bound)
    return own.value;
  return uint64_t(1) << 32 | (own.mask >> source & 1 ? lanes[source].value : kUnspecified);
}

static uint32_t combine(WarpOp op, uint32_t a, uint32_t b) {
  // clang-format off
  switch (op) {
  case WarpOp::Add: return a + b;
  case WarpOp::Min: return std::min<int32_t>(a, b);
  case WarpOp::Max: return std::max<int32_t>(a, b);
  case WarpOp::UMin: return std::min(a, b);
  case WarpOp::UMax: return std::max(a, b);
  case WarpOp::All: case WarpOp::And: return a & b;
  case WarpOp::Any: case WarpOp::Or: return a | b;
  default: return a ^ b;
  }
  // clang-format on
}

static uint32_t findLanesWith(uint32_t value, std::span<const Exchange> lanes, uint32_t mask) {
  uint32_t found = 0;
  for (uint32_t rest = mask; rest; rest &= rest - 1)
    if (lanes[std::countr_zero(rest)].value == value)
      found |= rest & -rest;
  return found;
}

static uint64_t getResult(std::span<const Exchange> lanes, int lane, uint32_t mask) {
  const Exchange &own = lanes[lane];
  switch (own.op) {
  case WarpOp::Sync:
    return 0;
  case WarpOp::Index:
  case WarpOp::Up:
  case WarpOp::Down:
  case WarpOp::Butterfly:
    return shuffle(lanes, lane);
  case WarpOp::Uniform:
    return findLanesWith(own.value, lanes, mask) == mask;
  case WarpOp::Ballot:
    return findLanesWith(1, lanes, mask);
  case WarpOp::Match:
    return findLanesWith(own.value, lanes, mask);
  default:
    break;
  }
  uint32_t total = own.value;
  for (uint32_t rest = mask & ~(1U << lane); rest; rest &= rest - 1)
    total = combine(own.op, total, lanes[std::countr_zero(rest)].value);
  return total;
}

void completeExchange(std::span<Exchange> lanes, uint32_t mask) {
  for (uint32_t rest = mask; rest; rest &= rest - 1)
    lanes[std::countr_zero(rest)].result = getResult(lanes, std::countr_zero(rest), mask);
}

} // namespace vmesh::emu
