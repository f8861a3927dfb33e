//===- MapToGpu.cpp - Give every kernel its threads -----------------------===//
//
// Before: each function holds kernels.
// After:  their code is in a gpu.module, and the functions hold launches. A kernel.matmul is in the
//         form that cuBLASLt takes.
//
// It adds temporary buffers, and so is best run before memory is planned.
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"
#include "vmesh/Codegen/Symbols.h"
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Dialect/Kernel/IR/Work.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"
#include "vmesh/Passes.h"
#include "vmesh/Runtime/CudaAbi.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace vmesh {

#define GEN_PASS_DEF_MAPTOGPUPASS
#include "vmesh/Passes.h.inc"

namespace cuda {

static void lowerSort(Device &device, kernel::SortOp op) {
  auto type = cast<ShapedType>(op.getInputType());
  Value labels = op.getLabels() == op.getSortedLabels() ? Value() : op.getLabels();
  emitSort(device,
           {op.getKeys(), labels, op.getSortedKeys(), op.getSortedLabels(), type.getElementType(),
            getLines(type, op.getDim()), op.getKept(), op.getDescending()});
}

static LogicalResult refuseCpuKernels(func::FuncOp function) {
  WalkResult walked = function.walk([](Operation *op) -> WalkResult {
    if (!isa<kernel::ContractOp, kernel::AttentionOp, kernel::FftOp, kernel::MatricesOp,
             kernel::FoldOp>(op))
      return success();
    return op->emitOpError() << "is for a CPU; compile it for one, or start from an earlier stage";
  });
  return failure(walked.wasInterrupted());
}

static void mapFunction(func::FuncOp function, SymbolTable &kernels, bool atomicScatter) {
  moveScalarsToHost(function);
  mergeRowKernels(function.front());

  Device device{Builder::atBlockBegin(function.getLoc(), &function.front()), kernels, nullptr,
                atomicScatter};
  device.status = kernel::StatusOp::create(
      device.host, MemRefType::get(sizeof(rt::DeviceStatus) / 8, device.host.getI64Type()));
  device.guardsDonors = spreadFailure(device, function.front());
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    if (isa<kernel::LoopsOp, kernel::MatmulOp, kernel::ScanOp, kernel::SortOp>(op))
      ops.push_back(op);
  });
  for (size_t next = 0; next < ops.size();) {
    Operation *op = ops[next++];
    auto first = dyn_cast<kernel::LoopsOp>(op);
    auto second = next < ops.size() ? dyn_cast<kernel::LoopsOp>(ops[next]) : nullptr;
    if (first && second && lowerFillAndScatter(device, first, second)) {
      ++next;
      continue;
    }
    device.host.setLoc(op->getLoc());
    device.host.setInsertionPoint(op);
    double flops = isa<kernel::MatmulOp>(op) ? 0 : kernel::Work(op).flops;
    Operation *end = op->getNextNode(), *start = op->getPrevNode();
    TypeSwitch<Operation *>(op)
        .Case([&](kernel::LoopsOp loops) { lowerLoops(device, loops); })
        .Case([&](kernel::MatmulOp matmul) { lowerMatmul(device, matmul); })
        .Case([&](kernel::ScanOp scan) {
          lowerScan(device, scan);
          scan.erase();
        })
        .Case([&](kernel::SortOp sort) {
          lowerSort(device, sort);
          sort.erase();
        });
    for (Operation *made = end->getPrevNode(); made && made != start; made = made->getPrevNode())
      if (isa<kernel::LaunchOp>(made))
        note::add(made, note::kFlops, device.host.getF64FloatAttr(std::exchange(flops, 0)));
  }
  eraseDeadCode(function);
}

} // namespace cuda

namespace {

struct MapToGpuPass : impl::MapToGpuPassBase<MapToGpuPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (module.lookupSymbol<gpu::GPUModuleOp>(kKernelsName))
      return;
    auto functions = llvm::filter_to_vector(llvm::to_vector(module.getOps<func::FuncOp>()),
                                            [](func::FuncOp f) { return !f.isExternal(); });
    for (func::FuncOp function : functions) {
      if (!kernel::EntryInfo::readFrom(function)) {
        function.emitOpError() << "has no kernels; run --vmesh-to-kernels first";
        return signalPassFailure();
      }
      if (failed(cuda::refuseCpuKernels(function)))
        return signalPassFailure();
    }
    if (functions.empty())
      return;
    if (Operation *other = module.lookupSymbol(kKernelsName)) {
      other->emitError() << "the name @" << kKernelsName << " is reserved; choose another";
      return signalPassFailure();
    }
    Builder b = Builder::atBlockEnd(module.getLoc(), module.getBody());
    SymbolTable kernels(gpu::GPUModuleOp::create(b, kKernelsName));
    for (func::FuncOp function : functions)
      cuda::mapFunction(function, kernels, atomicScatter);
  }
};

} // namespace
} // namespace vmesh
