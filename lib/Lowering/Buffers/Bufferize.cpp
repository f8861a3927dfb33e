//===- Bufferize.cpp - Fuse one rank's ops into kernels on buffers --------===//
//
// Before: each function is one rank's program, or has no mesh. A target has seen its structured
//         ops.
// After:  each takes a buffer for each argument and each result, and holds only kernels, runtime
//         calls and the scalar code around them.
//
// 1. Give each value the form in which it is stored: a complex tensor is one of pairs.
// 2. Decide what to fuse (FusionPlan), and what lies in a donated argument (DonationPlan).
// 3. Emit the kernels, with a buffer for each stored value (BufferLowering).
// 4. Compute each other result straight into the caller's buffer.
//
//===----------------------------------------------------------------------===//

#include "BufferLowering.h"
#include "DonationPlan.h"
#include "SplitComplex.h"
#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "vmesh/Interfaces/SymbolUsers.h"
#include "vmesh/Lowering/Rewrites/RankPrograms.h"
#include "vmesh/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace vmesh {

#define GEN_PASS_DEF_BUFFERIZEPASS
#include "vmesh/Passes.h.inc"

static LogicalResult lowerFunction(func::FuncOp function, SymbolTable &symbols, bool isForGpu) {
  splitComplex(function);
  function.walk([](WhileOp loop) {
    if (loop.getMasked())
      unmask(loop, isAnyTrue);
  });
  auto block = std::make_unique<Block>();
  Builder b(function.getLoc(), function.getContext());
  b.setInsertionPointToEnd(block.get());
  DonationPlan donation(function);
  BufferLowering lowering(b, function.front(), symbols, isForGpu);
  for (BlockArgument argument : function.getArguments())
    lowering.bind(argument,
                  block->addArgument(kernel::getBufferType(argument.getType()), argument.getLoc()),
                  /*isOwned=*/false);
  donation.choose(lowering.getPlan());
  for (auto [value, argument] : donation.getHomes())
    lowering.computeIn(value, block->getArgument(argument.getArgNumber()));
  FailureOr<SmallVector<Value>> results = lowering.lower(function.front());
  if (failed(results))
    return failure();

  kernel::EntryInfo info{getGlobalType(function), SmallVector<int64_t>(donation.getDonated()),
                         SmallVector<int64_t>(donation.getDonors())};
  b.setLoc(function.front().getTerminator()->getLoc());
  for (auto [index, buffer] : llvm::enumerate(*results)) {
    Value out = block->addArgument(buffer.getType(), b.getLoc());
    if (auto alloc = buffer.getDefiningOp<memref::AllocOp>()) {
      std::replace(results->begin(), results->end(), Value(alloc), out);
      alloc.replaceAllUsesWith(out);
      alloc.erase();
    } else if (info.donors[index] < 0) {
      lowering.copy(buffer, out, cast<MemRefType>(out.getType()).getNumElements());
    }
  }
  func::ReturnOp::create(b);

  function->removeAttr(kernel::kSelectedAttr);
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.setType(b.getFunctionType(block->getArgumentTypes(), {}));
  info.writeTo(function);
  function.front().erase();
  function.getBody().push_back(block.release());
  return success();
}

namespace {

struct BufferizePass : impl::BufferizePassBase<BufferizePass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<SmallVector<func::FuncOp>> functions = getRankPrograms(getOperation());
    if (failed(functions))
      return signalPassFailure();
    SymbolTable symbols(getOperation());
    auto callees =
        llvm::filter_to_vector(llvm::to_vector(getOperation().getOps<func::FuncOp>()),
                               [](func::FuncOp function) { return function.isExternal(); });
    if (functions->empty())
      return;
    if (failed(checkNoOutsideUsers(getOperation(), [](Operation *op) {
          return isa<func::FuncOp>(op) && !op->hasAttr(kernel::EntryInfo::kAttrName);
        })))
      return signalPassFailure();
    for (func::FuncOp function : *functions)
      if (failed(lowerFunction(function, symbols, gpu)))
        return signalPassFailure();
    for (func::FuncOp callee : callees)
      symbols.erase(callee);
  }
};

} // namespace
} // namespace vmesh
