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

SmallVector<int64_t> Unmerged::mapDims(unsigned tensor, ArrayRef<int64_t> dims) const {
  SmallVector<int64_t> fine;
  for (int64_t dim : dims) {
    if (dim == kNoDim) {
      fine.push_back(dim);
      continue;
    }
    int64_t first = llvm::sum_of(ArrayRef(runs[tensor]).take_front(dim));
    llvm::append_range(fine, llvm::seq(first, first + runs[tensor][dim]));
  }
  return fine;
}

Layout Layout::rowMajor(ArrayRef<int64_t> shape) {
  Layout layout;
  for (auto [size, stride] : llvm::zip_equal(shape, computeStrides(std::span(shape))))
    layout.strides.push_back(size == 1 ? 0 : stride);
  return layout;
}

Role getRoleOf(Operation *op) {
  auto algebraic = dyn_cast_if_present<AlgebraOpInterface>(op);
  return algebraic ? algebraic.getRole() : Role::None;
}

bool isInCoreForm(Operation *op) {
  auto written = dyn_cast<CoreFormOpInterface>(op);
  return !written || !written.lacksCoreForm();
}

Value getAccumulator(Operation *op) {
  auto described = dyn_cast<SignatureOpInterface>(op);
  if (!described || op->getNumRegions() > 0 || isa<ElementalOpInterface>(op))
    return nullptr;
  std::optional<unsigned> accumulator = described.getSignature().accumulator;
  return accumulator ? op->getOperand(*accumulator) : nullptr;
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
