//===- DrawOps.cpp - The table of all families, and what they share -------===//

#include "DrawOps.h"

namespace vmesh::test {

Shape select(const Shape &shape, const Shape &dims) {
  Shape selected;
  for (int64_t dim : dims)
    selected.push_back(shape[dim]);
  return selected;
}

Shape drawDims(ProgramBuilder &b, int64_t ndim, int64_t least) {
  Shape dims = b.choose.permutation(ndim);
  dims.resize(b.choose.between(least, ndim));
  llvm::sort(dims);
  return dims;
}

Shape dropDims(Shape shape, const Shape &sortedDims) {
  for (int64_t dim : llvm::reverse(sortedDims))
    shape.erase(shape.begin() + dim);
  return shape;
}

int64_t Terms::countSummed(size_t result) const {
  int64_t count = 1;
  for (auto [letter, size] : sizes)
    count *= llvm::is_contained(letters[result], letter) ? 1 : size;
  return count;
}

Terms drawTerms(ProgramBuilder &b, const std::vector<std::pair<char, Shape>> &letters,
                int64_t elements) {
  Terms terms;
  std::array<int64_t, 3> counts = {1, 1, 1};
  for (int64_t i : b.choose.permutation(std::ssize(letters))) {
    const auto &[letter, owners] = letters[i];
    if (b.choose.chance(25))
      continue;
    int64_t size = terms.sizes[letter] = b.drawSize(elements * *llvm::max_element(counts));
    for (int64_t owner : owners) {
      int64_t at = b.choose.chance(25) ? 0 : std::ssize(terms.shapes[owner]);
      terms.letters[owner].insert(at, 1, letter);
      terms.shapes[owner].insert(terms.shapes[owner].begin() + at, size);
      counts[owner] *= size;
    }
  }
  return terms;
}

ElementType drawAccumulator(ProgramBuilder &b, ElementType element) {
  return isFloat(element) && getByteWidth(element) < 4 && b.choose.chance(50) ? ElementType::F32
                                                                              : element;
}

const OpTable &getOpTable() {
  static const OpTable kTable = [] {
    // Shrinking moves toward the first entry.
    OpTable table;
    for (auto list :
         {listElementwiseOps, listComplexOps, listFactoryOps, listReductionOps, listShapeOps,
          listIndexingOps, listWindowOps, listOrderingOps, listNormalizationOps, listSlidingOps,
          listAttentionOps, listMatrixOps, listMappingOps, listControlOps, listLocalOps})
      llvm::append_range(table, list());
    return table;
  }();
  return kTable;
}

} // namespace vmesh::test
