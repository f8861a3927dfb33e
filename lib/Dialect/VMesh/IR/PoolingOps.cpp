//===- PoolingOps.cpp - Combining the windows of an image -----------------===//

#include "vmesh/Dialect/VMesh/IR/PoolingOps.h"

#include "DimAttributes.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Dialect/VMesh/IR/Sliding.h"

namespace vmesh {

static Sliding getSliding(PoolOp op) {
  return {op.getWindow(), op.getStrides().value_or(op.getWindow()), op.getPadding(), std::nullopt};
}

LogicalResult PoolOp::verify() {
  return failure(failed(verifyCombiner(*this, getCombiner())) ||
                 failed(verifyNdim(*this, "a result", *this, getNdim(getInput()))) ||
                 failed(getSliding(*this).verify(*this, getInput(), *this)) ||
                 failed(verifySignature(*this)));
}

void PoolOp::inferSizes(SizeInference &sizes) {
  getSliding(*this).inferSizes(getInput(), *this, sizes);
}

Signature PoolOp::getSignature() {
  return SignatureBuilder(*this).parallelInAll(getNdim(*this) - std::ssize(getWindow())).build();
}

SmallVector<Value> PoolOp::toCoreForm(Builder &b) {
  Expr windows = getSliding(*this).unfold(
      Expr(b, getInput()), scalar::getIdentity(getCombiner(), getElementType(*this)));
  return {windows.reduce(getCombiner(), getLastDims(windows.ndim(), std::ssize(getWindow())))};
}

} // namespace vmesh
