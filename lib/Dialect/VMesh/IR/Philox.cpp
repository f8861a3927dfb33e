//===- Philox.cpp - The random generator, as scalar or vector code --------===//
//
// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <array>

namespace vmesh::scalar {

static Value shiftRight(Builder &b, Value x, int64_t count) {
  return arith::ShRUIOp::create(b, x, integer(b, x.getType(), count));
}

/// In a vector a word keeps its 64-bit lane, since that is what a vector's widening product takes.
static Value lowWord(Builder &b, Value x) {
  return isa<VectorType>(x.getType()) ? x : arith::TruncIOp::create(b, b.getI32Type(), x);
}
static Value highWord(Builder &b, Value x) { return lowWord(b, shiftRight(b, x, 32)); }
static Value widen(Builder &b, Value word) {
  if (isa<VectorType>(word.getType()))
    return arith::AndIOp::create(b, word, integer(b, word.getType(), UINT32_MAX));
  return arith::ExtUIOp::create(b, b.getI64Type(), word);
}

static Value joinWords(Builder &b, Value low, Value high) {
  return arith::OrIOp::create(b, widen(b, low),
                              arith::ShLIOp::create(b, widen(b, high), index(b, 32)));
}

/// `domain` keeps the counters of fold_in apart from those of random_bits.
static std::array<Value, 4> philox(Builder &b, Value key, Value counter, int64_t domain) {
  constexpr int kRounds = 10;
  constexpr std::array<int64_t, 2> kMultipliers = {0xD2511F53, 0xCD9E8D57};
  constexpr std::array<int64_t, 2> kKeySteps = {0x9E3779B9, 0xBB67AE85};
  Value low = lowWord(b, counter);
  auto word = [&](int64_t value) { return integer(b, low.getType(), value); };
  auto multiply = [&](Value x, int64_t factor) -> Value {
    return arith::MulIOp::create(b, widen(b, x), integer(b, counter.getType(), factor));
  };
  auto mix = [&](Value product, Value other, Value keyWord) -> Value {
    return arith::XOrIOp::create(b, arith::XOrIOp::create(b, highWord(b, product), other), keyWord);
  };

  std::array<Value, 4> state = {low, highWord(b, counter), word(domain), word(0)};
  std::array<Value, 2> keyWords = {lowWord(b, key), highWord(b, key)};
  for (int round = 0; round < kRounds; ++round) {
    Value first = multiply(state[0], kMultipliers[0]), second = multiply(state[2], kMultipliers[1]);
    state = {mix(second, state[1], keyWords[0]), lowWord(b, second),
             mix(first, state[3], keyWords[1]), lowWord(b, first)};
    for (auto [keyWord, step] : llvm::zip_equal(keyWords, kKeySteps))
      keyWord = arith::AddIOp::create(b, keyWord, word(step));
  }
  return state;
}

Value foldIn(Builder &b, Value key, Value data) {
  std::array<Value, 4> words = philox(b, key, data, /*domain=*/1);
  return joinWords(b, words[0], words[1]);
}

std::array<Value, 4> randomWords(Builder &b, Value key, Value counter) {
  return philox(b, key, counter, /*domain=*/0);
}

Value randomBits(Builder &b, Value key, Value position, unsigned width) {
  auto byBit = [&](int64_t bit, Value ifClear, Value ifSet) -> Value {
    Value mask = integer(b, b.getI32Type(), bit);
    Value isSet = arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                        arith::AndIOp::create(b, lowWord(b, position), mask), mask);
    return arith::SelectOp::create(b, isSet, ifSet, ifClear);
  };
  auto [w0, w1, w2, w3] = randomWords(b, key, shiftRight(b, position, width == 32 ? 2 : 1));
  if (width == 32)
    return byBit(2, byBit(1, w0, w1), byBit(1, w2, w3));
  return joinWords(b, byBit(1, w0, w2), byBit(1, w1, w3));
}

} // namespace vmesh::scalar
