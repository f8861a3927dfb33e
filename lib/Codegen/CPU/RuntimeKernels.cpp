//===- RuntimeKernels.cpp - What the runtime is told of the kernels that it has compiled ===//

#include "RuntimeKernels.h"

#include <numbers>

namespace vmesh::cpu {

static int64_t getRealBytes(Operation *op) {
  return getElementType(op->getOperand(0)).getIntOrFloatBitWidth() / 8;
}

rt::Transform describeTransform(kernel::FftOp op, VectorUnit unit) {
  ArrayRef<int64_t> sizes = op.getSizes();
  return {unit.bits,      getRealBytes(op), sizes[0],     sizes[2],       sizes[1],
          op.getLength(), op.getCount(),    op.getReal(), op.getInverse()};
}

/// Those on an axis are exactly so.
DenseElementsAttr listRoots(kernel::FftOp op) {
  Type element = getElementType(op.getInput());
  int64_t length = op.getLength();
  SmallVector<Attribute> parts;
  for (int64_t j : llvm::seq(length)) {
    long double angle = -2 * std::numbers::pi_v<long double> * j / length;
    for (long double part : {std::cos(angle), std::sin(angle)})
      parts.push_back(FloatAttr::get(
          element, static_cast<double>(4 * j % length == 0 ? std::round(part) + 0.0 : part)));
  }
  return DenseElementsAttr::get(RankedTensorType::get(2 * length, element), parts);
}

KernelSize measureTransform(kernel::FftOp op) {
  int64_t outer = op.getSizes()[0], inner = op.getSizes()[2];
  auto length = static_cast<double>(op.getLength());
  return {inner == 1 ? llvm::divideCeilSigned(outer, rt::kTransformLines)
                     : outer * llvm::divideCeilSigned(inner, rt::kTransformLines),
          static_cast<double>(outer * inner) * length * (4 + std::log2(length))};
}

rt::Matrices describeMatrices(kernel::MatricesOp op, VectorUnit unit) {
  SmallVector<Layout> layouts = kernel::toLayouts(op.getLayouts());
  auto describe = [](const Layout &layout) {
    return rt::Matrices::Strides{layout.offset, layout.strides[0], layout.strides[1],
                                 layout.strides[2]};
  };
  const auto &names = kernel::MatricesOp::kRoutines;
  auto routine = static_cast<rt::MatrixRoutine>(llvm::find(names, op.getRoutine()) - names.begin());
  ArrayRef<int64_t> sizes = op.getSizes();
  return {unit.bits,
          getRealBytes(op),
          routine,
          sizes[0],
          sizes[1],
          sizes[2],
          op.getUpper(),
          op.getUnit(),
          describe(layouts.front()),
          describe(layouts.back())};
}

} // namespace vmesh::cpu
