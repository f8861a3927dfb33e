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

} // namespace vmesh
