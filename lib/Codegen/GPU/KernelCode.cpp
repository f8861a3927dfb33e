//===- KernelCode.cpp - What a kernel's code holds, and what it costs a GPU's thread ===//

#include "KernelCode.h"

#include "DeviceKernel.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/RegionUtils.h"

namespace vmesh::cuda {

SmallVector<Operation *> getEffects(kernel::LoopsOp kernel) {
  return llvm::filter_to_vector(llvm::make_pointer_range(*kernel.getBody()),
                                llvm::IsaPred<kernel::StoreOp, kernel::CheckOp>);
}

SmallVector<Operation *> getSlice(ValueRange roots, function_ref<bool(Value)> isKnown) {
  SmallVector<Value> pending(roots);
  SetVector<Operation *> found;
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (!op || isKnown(value) || !found.insert(op))
      continue;
    llvm::append_range(pending, op->getOperands());
    visitUsedValuesDefinedAbove(op->getRegions(),
                                [&](OpOperand *use) { pending.push_back(use->get()); });
  }
  // All the blocks enclose one place, and an outer block's ops that it uses come before it.
  SmallVector<Operation *> slice(found.getArrayRef());
  llvm::sort(slice, [](Operation *a, Operation *b) {
    return a->getBlock() == b->getBlock()
               ? a->isBeforeInBlock(b)
               : a->getParentRegion()->isProperAncestor(b->getParentRegion());
  });
  return slice;
}

int64_t getCodeSize(Operation *root) {
  constexpr int64_t kLibraryCall = 16;
  int64_t size = 0;
  root->walk([&](Operation *op) {
    bool isCall = isa<math::MathDialect>(op->getDialect()) || isa<arith::DivFOp>(op);
    if (isCall)
      size += kLibraryCall * (op->getResult(0).getType().isF64() ? 4 : 1);
    else if (!isa<arith::ConstantOp>(op))
      ++size;
  });
  return size;
}

int64_t getVectorLength(const NestAnalysis &analysis, Operation *root, Value loop) {
  constexpr int64_t kLongCode = 64, kLanesOfLongCode = 8;
  int64_t widest = 0;
  auto note = [&](auto access) {
    if (analysis.getStride(access.getPosition(), loop) == 1)
      widest = std::max(widest, getElementBytes(access.getBuffer()));
  };
  root->walk([&](kernel::LoadOp load) { note(load); });
  root->walk([&](kernel::StoreOp store) { note(store); });
  if (widest == 0)
    return 1;
  return std::min(kVectorBytes / widest,
                  getCodeSize(root) > kLongCode ? kLanesOfLongCode : kVectorBytes);
}

} // namespace vmesh::cuda
