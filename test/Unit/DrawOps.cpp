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

const OpTable &getOpTable() {
  static const OpTable kTable = [] {
    // Shrinking moves toward the first entry.
    OpTable table;
    for (auto list : {listElementwiseOps, listComplexOps, listFactoryOps, listReductionOps,
                      listShapeOps, listIndexingOps, listWindowOps, listOrderingOps, listNetworkOps,
                      listMappingOps, listControlOps, listLocalOps})
      llvm::append_range(table, list());
    return table;
  }();
  return kTable;
}

} // namespace vmesh::test
