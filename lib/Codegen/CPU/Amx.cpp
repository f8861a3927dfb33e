//===- Amx.cpp - Products of bf16 in AMX's tiles --------------------------===//
//
// The intrinsics name the tiles outright, so the instructions are just those written here.
//
//===----------------------------------------------------------------------===//

#include "Amx.h"

#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh::cpu::amx {

constexpr int64_t kTileRows = 16, kRowBytes = 64, kWordBytes = 4, kTiles = 8;
/// The sums are the first four tiles, by rows.
constexpr int64_t kFirstLeft = 4, kFirstRight = 6;

static void issue(CodeBuilder &b, StringRef name, ArrayRef<int64_t> tiles, ValueRange rest = {}) {
  auto operands = llvm::map_to_vector(
      tiles, [&](int64_t tile) { return scalar::integer(b, b.getI8Type(), tile); });
  llvm::append_range(operands, rest);
  LLVM::CallIntrinsicOp::create(b, b.getStringAttr("llvm.x86." + name), operands);
}

void withTiles(CodeBuilder &b, Value room, function_ref<void()> use) {
  constexpr size_t kFirstWidth = 16, kFirstHeight = 48;
  // The first byte is the palette. A width takes two bytes.
  std::array<int8_t, 64> shapes = {1};
  for (size_t tile : llvm::seq<size_t>(kTiles)) {
    shapes[kFirstWidth + 2 * tile] = kRowBytes;
    shapes[kFirstHeight + tile] = kTileRows;
  }
  auto type = VectorType::get(shapes.size(), b.getI8Type());
  b.store(arith::ConstantOp::create(b, DenseElementsAttr::get(type, ArrayRef(shapes))), room,
          b.index(0));
  issue(b, "ldtilecfg", {}, room);
  use();
  issue(b, "tilerelease", {});
}

void multiply(CodeBuilder &b, Value left, Value right, Value steps, Value sums, Value addsUp,
              function_ref<void(Value)> prefetch) {
  auto move = [&](StringRef name, int64_t tile, Value square, Value start, int64_t skip) {
    issue(b, name, tile,
          {b.offset(square, b.getF32Type(), b.add(start, skip)), b.index(kSide * kWordBytes)});
  };
  auto moveSums = [&](StringRef name) {
    for (int64_t tile : llvm::seq(kFirstLeft))
      move(name, tile, sums, b.index(0), (tile / 2 * kSide + tile % 2) * kTileRows);
  };
  b.branch(
      addsUp, [&] { moveSums("tileloadd64"); },
      [&] {
        for (int64_t tile : llvm::seq(kFirstLeft))
          issue(b, "tilezero", tile);
      });
  b.loop(b.index(0), steps, kSteps, [&](Value step) {
    prefetch(step);
    Value within = arith::RemUIOp::create(b, step, b.index(kSide));
    Value inLeft = b.add(b.mul(b.sub(step, within), kSide), within), inRight = b.mul(step, kSide);
    for (int64_t tile : llvm::seq(kFirstLeft)) {
      int64_t row = tile / 2, column = tile % 2;
      if (column == 0)
        move("tileloadd64", kFirstLeft + row, left, inLeft, row * kTileRows * kSide);
      // This load leaves the L1 cache to the left panel, which the next product needs again.
      if (row == 0)
        move("tileloaddt164", kFirstRight + column, right, inRight, column * kTileRows);
      issue(b, "tdpbf16ps", {tile, kFirstLeft + row, kFirstRight + column});
    }
  });
  moveSums("tilestored64");
}

} // namespace vmesh::cpu::amx
