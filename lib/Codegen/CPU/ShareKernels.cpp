//===- ShareKernels.cpp - Make kernels the same that differ only in their offsets ===//
//
// Before: each turn of a loop that was unrolled has kernels with constants of their own.
// After:  those constants are operands, so one function serves all the turns.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Codegen/CodeBuilder.h"
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace vmesh {

#define GEN_PASS_DEF_SHAREKERNELSPASS
#include "vmesh/Passes.h.inc"

/// Whether the code is as good if the operand is not a constant.
static bool isOffset(OpOperand &use) {
  Operation *user = use.getOwner();
  // So is the number of a random op's stream, which is cut into two words.
  bool isCut = isa<arith::TruncIOp, arith::ShRUIOp>(user) && use.getOperandNumber() == 0;
  return use.get().getType().isInteger(64) && use.get().getDefiningOp<arith::ConstantOp>() &&
         (isCut ||
          isa<arith::AddIOp, arith::SubIOp, arith::CmpIOp, kernel::LoadOp, kernel::StoreOp>(user));
}

namespace {

struct Candidate {
  kernel::LoopsOp op;
  SmallVector<OpOperand *> offsets;
};

} // namespace

/// Kernels whose hashes collide get operands that they could do without, and nothing worse.
static llvm::hash_code findOffsets(Candidate &nest) {
  llvm::hash_code hash = 0;
  nest.op.walk([&](Operation *op) {
    if (isa<arith::ConstantOp>(op))
      return;
    hash = llvm::hash_combine(hash, op->getName(), op->hashProperties());
    for (OpOperand &use : op->getOpOperands()) {
      auto constant = use.get().getDefiningOp<arith::ConstantOp>();
      if (isOffset(use) && op != nest.op)
        nest.offsets.push_back(&use);
      else
        hash =
            llvm::hash_combine(hash, use.get().getType(), constant ? constant.getValue() : nullptr);
    }
  });
  return hash;
}

static void passOffsets(MutableArrayRef<Candidate> alike) {
  for (size_t nth : llvm::seq(alike.front().offsets.size())) {
    auto getOffset = [&](const Candidate &nest) {
      return getConstantIntValue(nest.offsets[nth]->get());
    };
    if (llvm::all_equal(llvm::map_range(alike, getOffset)))
      continue;
    for (Candidate &nest : alike) {
      CodeBuilder b(nest.op.getLoc(), nest.op);
      Operation *constant = nest.offsets[nth]->get().getDefiningOp();
      nest.op.getInputsMutable().append(b.clone(*constant)->getResult(0));
      nest.offsets[nth]->set(nest.op.getBody()->addArgument(b.getI64Type(), b.getLoc()));
    }
  }
  for (Candidate &nest : alike)
    nest.op.walk([](arith::ConstantOp constant) {
      if (constant->use_empty())
        constant.erase();
    });
}

/// Each buffer becomes a view of just what the kernel reaches.
static void passOffsets(kernel::ContractOp op) {
  CodeBuilder b(op.getLoc(), op);
  SmallVector<Layout> layouts = kernel::toLayouts(op.getLayouts());
  for (auto [use, layout] : llvm::zip(op->getOpOperands(), layouts)) {
    int64_t before = 0, after = 0;
    for (auto [size, stride] : llvm::zip_equal(op.getSizes(), layout.strides))
      (stride < 0 ? before : after) += (size - 1) * std::abs(stride);
    auto type = MemRefType::get(before + after + 1, getElementType(use.get()));
    if (type != use.get().getType() && use.get() != op.getOut())
      use.set(kernel::ViewOp::create(b, type, use.get(),
                                     b.index(std::exchange(layout.offset, before) - before)));
  }
  op.setLayoutsAttr(kernel::toAttribute(op.getContext(), layouts));
}

namespace {

struct ShareKernelsPass : impl::ShareKernelsPassBase<ShareKernelsPass> {
  void runOnOperation() override {
    constexpr size_t kFewestAlike = 3;
    llvm::MapVector<std::pair<size_t, size_t>, SmallVector<Candidate, 1>> groups;
    getOperation().walk([&](kernel::LoopsOp op) {
      Candidate nest{op, {}};
      size_t hash = findOffsets(nest);
      groups[{hash, nest.offsets.size()}].push_back(std::move(nest));
    });
    for (SmallVector<Candidate, 1> &alike : groups.values())
      if (alike.size() >= kFewestAlike)
        passOffsets(alike);
    getOperation().walk([](kernel::ContractOp op) { passOffsets(op); });
  }
};

} // namespace
} // namespace vmesh
