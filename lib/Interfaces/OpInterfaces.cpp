//===- OpInterfaces.cpp - What the algorithms know about an op ------------===//

#include "vmesh/Interfaces/OpInterfaces.h"

#include "vmesh/Interfaces/OpInterfaces.cpp.inc"

namespace vmesh {

Operation *OpRebuild::clone(Operation *op) const {
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  for (auto [result, type] : llvm::zip_equal(copy->getResults(), resultTypes))
    result.setType(type);
  return copy;
}

void SizeInference::tie(Value whole, int64_t wholeDim, Value part, int64_t partDim, int64_t parts) {
  if (int64_t size = getShape(whole)[wholeDim]; isKnown(size))
    give(part, partDim, size / parts);
  else if (size = getShape(part)[partDim]; isKnown(size))
    give(whole, wholeDim,
         static_cast<int64_t>(
             std::min<uint64_t>(llvm::SaturatingMultiply<uint64_t>(size, parts), INT64_MAX)));
}

void SizeInference::tie(Value a, Value b) {
  for (int64_t dim : llvm::seq(getNdim(a)))
    tie(a, dim, b, dim);
}

} // namespace vmesh
