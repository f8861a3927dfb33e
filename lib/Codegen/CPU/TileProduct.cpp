//===- TileProduct.cpp - A product of two small matrices of f32, in AMX's tiles ===//

#include "TileProduct.h"

#include "Amx.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh::cpu {

using amx::kSide;
enum Dim : uint8_t { Lines, Depth };
constexpr int64_t kParts = 2;

static int64_t countPairs(int64_t depth) {
  return llvm::divideCeilSigned(depth, 2 * kSide) * kSide;
}

/// For each part a panel of the left and the panels of the right, and then a row of squares of
/// sums.
int64_t countTileProductBytes(int64_t columns, int64_t mostDepth) {
  int64_t panels = llvm::divideCeilSigned(columns, kSide);
  return 4 * kSide * (kParts * (1 + panels) * countPairs(mostDepth) + panels * kSide);
}

/// Pairing keeps the upper half of each number, so the second part is what that drops.
static SmallVector<Source, 0> splitIntoParts(CodeBuilder &b, const TileFactor &factor, Value depth,
                                             int64_t mostDepth) {
  SmallVector<Source, 0> parts(factor.holdsBf16 ? 1 : kParts);
  for (Source &part : parts) {
    part.addInput(b, b.getF32Type(), factor.pointer, {0, {factor.lineStride, factor.depthStride}},
                  {factor.lines, mostDepth}, {1, 1});
    part.pairing = {Depth, mostDepth, countPairs(mostDepth), nullptr, depth};
    part.compute = [&b, isFirst = &part == parts.begin()](ValueRange x) -> Value {
      if (isFirst)
        return x[0];
      auto words = cast<VectorType>(x[0].getType()).clone(b.getI32Type());
      Value upper = arith::AndIOp::create(b, arith::BitcastOp::create(b, words, x[0]),
                                          scalar::integer(b, words, -(1 << 16)));
      return arith::SubFOp::create(b, x[0], arith::BitcastOp::create(b, x[0].getType(), upper));
    };
  }
  return parts;
}

void multiplyInTiles(CodeBuilder &b, VectorUnit unit, const TileFactor &left,
                     const TileFactor &right, Value rows, Value depth, int64_t mostDepth,
                     Value room, function_ref<void(Value, ValueRange)> use) {
  RegisterTile square(unit, b.getF32Type(), kSide, kSide);
  SmallVector<Source, 0> lefts = splitIntoParts(b, left, depth, mostDepth);
  SmallVector<Source, 0> rights = splitIntoParts(b, right, depth, mostDepth);
  int64_t pairs = countPairs(mostDepth), width = llvm::alignTo(right.lines, kSide);
  auto locate = [&](Value start) { return b.offset(room, square.element, start); };
  // Line 0 of a part is the left's, and the right's start at kSide.
  auto getPanel = [&](size_t part, Value line, Value step) {
    return locate(b.add(b.mul(b.add(line, static_cast<int64_t>(part) * (kSide + width)), pairs),
                        b.mul(step, kSide)));
  };
  Value zero = b.index(0), sums = locate(b.index(kParts * (kSide + width) * pairs));
  Value steps =
      b.mul(arith::DivUIOp::create(b, b.add(depth, 2 * amx::kSteps - 1), b.index(2 * amx::kSteps)),
            amx::kSteps);
  auto forEachPanel = [&](function_ref<void(Value column)> emit) {
    b.loop(zero, b.index(width), kSide, emit);
  };
  forEachPanel([&](Value column) {
    for (auto [part, source] : llvm::enumerate(rights))
      square.pack(b, source, Depth, {zero, steps}, Lines, column,
                  getPanel(part, b.add(column, kSide), zero));
  });

  auto emitRows = [&](Value first) {
    Range own{first, b.min(b.add(first, kSide), rows), /*isAligned=*/false};
    b.loop(zero, steps, kSide, [&](Value step) {
      for (auto [part, source] : llvm::enumerate(lefts))
        square.pack(b, source, Lines, own, Depth, step, getPanel(part, zero, step));
    });
    forEachPanel([&](Value column) {
      for (size_t part : llvm::seq(std::max(lefts.size(), rights.size())))
        amx::multiply(b, getPanel(std::min(part, lefts.size() - 1), zero, zero),
                      getPanel(std::min(part, rights.size() - 1), b.add(column, kSide), zero),
                      steps, b.offset(sums, square.element, b.mul(column, kSide)),
                      scalar::integer(b, b.getI1Type(), part > 0), [](Value) {});
    });
    b.loop(own.begin, own.end, 1, [&](Value row) {
      SmallVector<Value> vectors;
      for (int64_t column = 0; column < right.lines; column += square.lanes)
        vectors.push_back(b.load(square.getType(), sums,
                                 b.add(b.mul(b.sub(row, first), kSide),
                                       column / kSide * kSide * kSide + column % kSide)));
      use(row, vectors);
    });
  };
  amx::withTiles(b, sums, [&] { b.loop(zero, rows, kSide, emitRows); });
}

} // namespace vmesh::cpu
