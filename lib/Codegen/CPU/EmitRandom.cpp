//===- EmitRandom.cpp - Random bits, a vector at a time -------------------===//
//
// One counter of the generator gives the bits of four positions. So a run of positions needs a
// quarter as many counters, and one more in case it starts in the middle of a counter's four.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace vmesh::cpu {

static Value getCounter(CodeBuilder &b, Value position) {
  return arith::ShRUIOp::create(b, position, scalar::integer(b, position.getType(), 2));
}

static Value chooseByBit(CodeBuilder &b, Value position, int64_t bit, Value ifClear, Value ifSet) {
  Value masked = arith::AndIOp::create(b, position, scalar::integer(b, position.getType(), bit));
  return arith::SelectOp::create(b, b.less(masked, 1), ifClear, ifSet);
}

static Value keepLowHalves(CodeBuilder &b, Value words) {
  return arith::TruncIOp::create(b, cast<VectorType>(words.getType()).clone(b.getI32Type()), words);
}

Value emitRandomRun(CodeBuilder &b, Value key, Value first, int64_t lanes) {
  int64_t counters = llvm::divideCeilSigned(lanes, 4);
  Value counter = getCounter(b, first);
  auto words = llvm::map_to_vector(
      scalar::randomWords(b, b.splat(key, counters), b.ramp(counter, 1, counters)),
      [&](Value wide) { return keepLowHalves(b, wide); });
  Value aligned = b.interleave(b.interleave(words[0], words[2], 0, 2 * counters),
                               b.interleave(words[1], words[3], 0, 2 * counters), 0, 4 * counters);
  // LLVM drops this counter, and the shifts, where it can tell that `first` is a multiple of four.
  Value next = vector::FromElementsOp::create(
      b, VectorType::get(4, b.getI32Type()), scalar::randomWords(b, key, b.add(counter, counters)));
  auto from = [&](int64_t start) { return b.window(aligned, next, start, lanes); };
  return chooseByBit(b, first, 2, chooseByBit(b, first, 1, from(0), from(1)),
                     chooseByBit(b, first, 1, from(2), from(3)));
}

Value emitRandomLanes(CodeBuilder &b, Value keys, Value positions) {
  auto [w0, w1, w2, w3] = scalar::randomWords(b, keys, getCounter(b, positions));
  return keepLowHalves(b, chooseByBit(b, positions, 2, chooseByBit(b, positions, 1, w0, w1),
                                      chooseByBit(b, positions, 1, w2, w3)));
}

} // namespace vmesh::cpu
