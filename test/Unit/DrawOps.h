//===- DrawOps.h - How the property test writes each op -------------------===//
//
// To add an op, write a function that picks its operands and emits it, and list it at the end of
// its family's file. Take each choice in a statement of its own: C++ leaves the order of arguments
// open.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "ProgramBuilder.h"

#include <map>

namespace vmesh::test {

using Name = const std::string &;

OpTable listElementwiseOps();
OpTable listComplexOps();
OpTable listFactoryOps();
OpTable listReductionOps();
OpTable listShapeOps();
OpTable listIndexingOps();
OpTable listWindowOps();
OpTable listOrderingOps();
OpTable listNormalizationOps();
OpTable listSlidingOps();
OpTable listAttentionOps();
OpTable listMatrixOps();
OpTable listMappingOps();
OpTable listControlOps();
OpTable listLocalOps();

/// How deep regions and calls nest.
constexpr int64_t kMaxDepth = 4;

Shape select(const Shape &shape, const Shape &dims);
Shape dropDims(Shape shape, const Shape &sortedDims);
/// `least` or more of the dims, in order.
Shape drawDims(ProgramBuilder &b, int64_t ndim, int64_t least);
/// How many windows fit in `room` elements.
inline int64_t countWindows(int64_t room, int64_t size, int64_t step, int64_t dilation) {
  return (room - (size - 1) * dilation - 1) / step + 1;
}

/// The tensors of an equation.
struct Terms {
  std::array<std::string, 3> letters;
  std::array<Shape, 3> shapes;
  std::map<char, int64_t> sizes;

  /// How many terms an element of the tensor `result` has.
  int64_t countSummed(size_t result) const;
};
/// Each letter comes with the tensors that have it, and may be left out.
Terms drawTerms(ProgramBuilder &b, const std::vector<std::pair<char, Shape>> &letters,
                int64_t elements);
/// The type of a sum of products: that of the operands, or now and then f32 for a narrower float.
ElementType drawAccumulator(ProgramBuilder &b, ElementType element);

/// The bounds of `count` values, combined.
Bounds ofCombined(Bounds each, llvm::StringRef combiner, double count);

Tensor scalar(ProgramBuilder &b, ElementType element, int64_t value);
/// An elementwise op. The result has the shape to which the operands broadcast.
Tensor apply(ProgramBuilder &b, Name op, const Tensors &operands, Bounds bounds,
             std::optional<ElementType> element = {});
/// For an op that only moves the elements of `x`.
void emitMove(ProgramBuilder &b, Name op, const Tensor &x, Name options, Shape shape);
Tensor wrapBelow(ProgramBuilder &b, const Tensor &integers, int64_t limit);
/// Integers from 0 to `limit` - 1.
Tensor drawIndex(ProgramBuilder &b, const Shape &shape, int64_t limit);

} // namespace vmesh::test
