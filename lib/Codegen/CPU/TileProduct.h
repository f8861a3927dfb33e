//===- TileProduct.h - A product of two small matrices of f32, in AMX's tiles ===//

#pragma once

#include "Panels.h"

namespace vmesh::cpu {

/// A matrix in the scratch memory, whose lines each run along the depth.
struct TileFactor {
  Value pointer;
  int64_t lines, lineStride, depthStride;
  /// Unless it holds only numbers of bf16, it is multiplied as the sum of two that do, which keep
  /// 16 of its 24 bits.
  bool holdsBf16;
};

/// The scratch memory that such a product needs.
int64_t countTileProductBytes(int64_t columns, int64_t mostDepth);

/// Gives `use` the vectors of each of the first `rows` rows of the product, which has a column for
/// each line of `right`. One of the two must hold bf16.
void multiplyInTiles(CodeBuilder &b, VectorUnit unit, const TileFactor &left,
                     const TileFactor &right, Value rows, Value depth, int64_t mostDepth,
                     Value room, function_ref<void(Value row, ValueRange vectors)> use);

} // namespace vmesh::cpu
