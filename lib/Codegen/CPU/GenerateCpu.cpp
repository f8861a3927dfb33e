//===- GenerateCpu.cpp - Kernels as functions, and the calls around them --===//
//
// Before: each function has a memory plan, and holds kernels.
// After:  each is an rt::EntryFn that calls the runtime, and each kernel is an rt::KernelFn.
//         Buffers are pointers. Upstream's conversions do the rest: arith, math, scf and vector.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "vmesh/Codegen/HostEmitter.h"
#include "vmesh/Passes.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace vmesh {

#define GEN_PASS_DEF_GENERATECPUPASS
#include "vmesh/Passes.h.inc"

namespace cpu {
namespace {

class CpuEmitter final : public HostEmitter {
public:
  CpuEmitter(ModuleOp module, VectorUnit unit) : HostEmitter(module), unit(unit) {}

private:
  FailureOr<Value> emitOp(Operation *original, ValueRange operands) override {
    Value result;
    bool isKnown = true;
    TypeSwitch<Operation *>(original)
        .Case([&](kernel::LoopsOp op) { launch(op, operands, emitLoops); })
        .Case([&](kernel::MatmulOp op) { launch(op, operands, emitMatmul); })
        .Case([&](kernel::ScanOp op) {
          call("vmesh_rt_scan",
               {addStruct(getLines(op.getInputType(), op.getDim())),
                b.index(static_cast<int64_t>(op.getCombiner())), operands[0], operands[1]});
        })
        .Case([&](kernel::SortOp op) {
          call("vmesh_rt_sort",
               {addStruct(getLines(op.getInputType(), op.getDim())), b.index(op.getKept()),
                b.index(op.getDescending()), pack(operands)});
        })
        .Case([&](kernel::CallOp op) { emitCustomCall("vmesh_rt_custom_call", op, operands); })
        .Case([&](kernel::LoadOp op) { result = b.load(op.getType(), operands[0], operands[1]); })
        .Default([&](Operation *) { isKnown = false; });
    if (!isKnown)
      return original->emitOpError() << "has no CPU code; run --vmesh-plan-memory first";
    return result;
  }

  template <typename Op>
  void launch(Op op, ValueRange operands,
              KernelSize (*emit)(CodeBuilder &, Op, const KernelFrame &, VectorUnit)) {
    LLVM::LLVMFuncOp function = addFunction("vmesh_kernel", {pointer, i64, i64, pointer});
    function.setLinkage(LLVM::Linkage::Internal);
    KernelSize size{};
    {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(function.addEntryBlock(b));
      KernelFrame frame{unpack(function.getArgument(0), op->getOperandTypes()),
                        function.getArgument(1), function.getArgument(2), function.getArgument(3)};
      size = emit(b, op, frame, unit);
      LLVM::ReturnOp::create(b, ValueRange());
    }
    auto work = static_cast<int64_t>(std::min(size.work, 1e18));
    call("vmesh_rt_launch", {LLVM::AddressOfOp::create(b, function), pack(operands),
                             b.index(size.tasks), b.index(work)});
  }

  VectorUnit unit;
};

} // namespace

static LogicalResult refuseGpuOps(ModuleOp module) {
  WalkResult walked =
      module.walk([](Operation *op) -> WalkResult {
        auto matmul = dyn_cast<kernel::MatmulOp>(op);
        if (isa<kernel::CheckOp, kernel::LaunchOp>(op) || (matmul && matmul.widens()))
          return op->emitOpError()
                 << "is for a GPU; compile it for CUDA, or start from an earlier stage";
        return success();
      });
  return failure(walked.wasInterrupted());
}

} // namespace cpu

namespace {

struct GenerateCpuPass : impl::GenerateCpuPassBase<GenerateCpuPass> {
  using Base::Base;

  LogicalResult generate(ModuleOp module) {
    if (!llvm::is_contained({128U, 256U, 512U}, vectorBits) || vectorRegisters < 8 ||
        vectorRegisters > 32)
      return emitError(module.getLoc()) << "needs 8 to 32 vector registers of 128, 256 or 512 bits";
    return failure(failed(cpu::refuseGpuOps(module)) ||
                   failed(cpu::CpuEmitter(module, {vectorBits, vectorRegisters}).emitModule()) ||
                   failed(cpu::expandMath(module)));
  }

  void runOnOperation() override {
    if (failed(generate(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace vmesh
