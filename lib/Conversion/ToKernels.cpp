//===- ToKernels.cpp - Fuse one rank's ops into kernels on buffers --------===//
//
// Before: each function is one rank's program, or has no mesh.
// After:  each public function takes a buffer for each argument and each result, and holds only
//         kernels, runtime calls and the scalar code around them.
//
// 1. Open the black boxes that are functions of the module: nothing is left to hide from them.
// 2. Decide what to fuse (FusionPlan), and what lies in a donated argument (DonationPlan).
// 3. Emit the kernels, with a buffer for each stored value (BufferLowering).
// 4. Compute each other result straight into the caller's buffer.
//
//===----------------------------------------------------------------------===//

#include "BufferLowering.h"
#include "DonationPlan.h"
#include "HalfScatters.h"
#include "MatmulLayout.h"
#include "SplitComplex.h"
#include "SumsOfSquares.h"
#include "vmesh/Dialect/VMesh/IR/ControlFlow.h"
#include "vmesh/Interfaces/SymbolUsers.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Decompose/Decompose.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace vmesh {

#define GEN_PASS_DEF_TOKERNELSPASS
#include "vmesh/Passes.h.inc"

static void inlineBlackBoxes(func::FuncOp function, SymbolTable &symbols) {
  function.walk([&](CustomCallOp call) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (callee.isExternal())
      return;
    inlineBlackBoxes(callee, symbols);
    OpBuilder builder(call);
    call.replaceAllUsesWith(inlineBody(builder, callee, call.getInputs()));
    call.erase();
  });
}

static LogicalResult checkLocal(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError() << "has several blocks, and vmesh compiles only one";
  WalkResult walked = function.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    bool hasPlacement =
        isa<ConstrainOp, KeepBatchOp, VmapOp, InChunksOp, LocalMapOp, ToLocalOp, FromLocalOp>(op) ||
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<ShardedTensorType>) ||
        (op == function &&
         llvm::any_of(function.getArgumentTypes(), llvm::IsaPred<ShardedTensorType>));
    if (hasPlacement)
      return op->emitOpError() << "works on global tensors; run --vmesh-to-spmd first";
    FlatSymbolRefAttr mesh = getMeshNamedBy(op);
    if (mesh && mesh != function->getAttr(kPerRankAttr))
      return op->emitOpError() << "uses " << mesh << ", which is not its function's mesh";
    if (!isa_and_present<VMeshDialect, comm::CommDialect, func::FuncDialect>(op->getDialect()) &&
        !isa<ElementalOpInterface>(op))
      return op->emitOpError() << "has no kernel";
    return success();
  });
  return failure(walked.wasInterrupted() ||
                 failed(verifyTensorTypes(function, function.getArgumentTypes())) ||
                 failed(verifyTensorTypes(function, function.getResultTypes())));
}

static LogicalResult lowerFunction(func::FuncOp function, SymbolTable &symbols, bool isForGpu) {
  // One that --vmesh-expand-sums has not seen is computed as it is written.
  function.walk([](FactoredSumOp sum) {
    Builder b(sum.getLoc(), sum);
    sum.replaceAllUsesWith(sum.decompose(b));
    sum.erase();
  });
  splitComplex(function);
  widenScatters(function);
  sumSquaresBeforeCollectives(function);
  function.walk(MatmulLayout::reorderResult);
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

  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.setType(b.getFunctionType(block->getArgumentTypes(), {}));
  info.writeTo(function);
  function.front().erase();
  function.getBody().push_back(block.release());
  return success();
}

namespace {

struct ToKernelsPass : impl::ToKernelsPassBase<ToKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(decomposeProgram(module)))
      return signalPassFailure();
    SymbolTable symbols(module);
    auto functions = llvm::filter_to_vector(
        llvm::to_vector(module.getOps<func::FuncOp>()),
        [](func::FuncOp function) { return !function->hasAttr(kernel::EntryInfo::kAttrName); });
    if (llvm::all_of(functions, [](func::FuncOp function) { return function.isExternal(); }))
      return;
    if (failed(checkNoOutsideUsers(module, [&](Operation *op) {
          auto function = dyn_cast<func::FuncOp>(op);
          return function && !function->hasAttr(kernel::EntryInfo::kAttrName);
        })))
      return signalPassFailure();
    for (func::FuncOp function : functions) {
      if (!function.isExternal() && failed(checkLocal(function)))
        return signalPassFailure();
      inlineBlackBoxes(function, symbols);
    }
    for (func::FuncOp function : functions) {
      if (function.isPrivate())
        symbols.erase(function);
      else if (failed(lowerFunction(function, symbols, gpu)))
        return signalPassFailure();
    }
  }
};

} // namespace
} // namespace vmesh
