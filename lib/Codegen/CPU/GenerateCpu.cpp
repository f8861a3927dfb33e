//===- GenerateCpu.cpp - Kernels as functions, and the calls around them --===//
//
// Before: each function has a memory plan, and holds kernels.
// After:  each is an rt::EntryFn that calls the runtime, and each kernel is an rt::KernelFn.
//         Buffers are pointers. Upstream's conversions do the rest: arith, math, scf and vector.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "RuntimeKernels.h"
#include "vmesh/Codegen/HostEmitter.h"
#include "vmesh/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

namespace vmesh {

#define GEN_PASS_DEF_GENERATECPUPASS
#include "vmesh/Passes.h.inc"

namespace cpu {
namespace {

constexpr auto kIgnoreLocations = OperationEquivalence::IgnoreLocations;

llvm::hash_code hashType(Value value) { return hash_value(value.getType()); }

/// Whether they do the same to their operands, which their regions see only as arguments.
bool isSameKernel(Operation *first, Operation *second) {
  return first->getName() == second->getName() &&
         first->getAttrDictionary() == second->getAttrDictionary() &&
         llvm::equal(first->getOperandTypes(), second->getOperandTypes()) &&
         llvm::equal(first->getRegions(), second->getRegions(), [](Region &x, Region &y) {
           return OperationEquivalence::isRegionEquivalentTo(&x, &y, kIgnoreLocations);
         });
}

class CpuEmitter final : public HostEmitter {
public:
  CpuEmitter(ModuleOp module, VectorUnit unit) : HostEmitter(module), unit(unit) {}

private:
  FailureOr<Value> emitOp(Operation *original, ValueRange operands) override {
    Value result;
    bool isKnown = true;
    TypeSwitch<Operation *>(original)
        .Case<kernel::LoopsOp, kernel::ContractOp, kernel::AttentionOp, kernel::FftOp,
              kernel::TilesOp>([&](Operation *op) { launch(op, operands); })
        .Case([&](kernel::ScanOp op) {
          call("vmesh_rt_scan",
               {addStruct(getLines(op.getInputType(), op.getDim())),
                b.index(static_cast<int64_t>(op.getCombiner())), operands[0], operands[1]});
        })
        .Case([&](kernel::SortOp op) {
          SmallVector<Value> arguments = {addStruct(getLines(op.getInputType(), op.getDim())),
                                          b.index(op.getKept()), b.index(op.getDescending()),
                                          pack(operands)};
          if (op.getSkipped())
            arguments.insert(&arguments[1], b.index(op.getSkipped()));
          call(op.getSkipped() ? "vmesh_rt_select" : "vmesh_rt_sort", arguments);
        })
        .Case([&](kernel::MatricesOp op) {
          call("vmesh_rt_matrices", {addStruct(describeMatrices(op, unit)), pack(operands)});
        })
        .Case([&](kernel::CallOp op) { emitCustomCall("vmesh_rt_custom_call", op, operands); })
        .Case([&](kernel::ViewOp op) { result = emitView(op, operands); })
        .Case([&](kernel::LoadOp op) { result = b.load(op.getType(), operands[0], operands[1]); })
        .Default([&](Operation *) { isKnown = false; });
    if (!isKnown)
      return original->emitOpError() << "has no CPU code; run --vmesh-plan-memory first";
    return result;
  }

  struct Kernel {
    LLVM::LLVMFuncOp function;
    KernelSize size;
  };

  /// The layers of a model repeat their kernels, and each is compiled once.
  Kernel outline(Operation *original) {
    llvm::hash_code hash = 0;
    original->walk([&](Operation *op) {
      hash = llvm::hash_combine(
          hash, OperationEquivalence::computeHash(op, hashType, hashType, kIgnoreLocations));
    });
    auto &alike = outlined[{original->getParentOfType<func::FuncOp>(), hash}];
    for (auto &[earlier, kernel] : alike)
      if (isSameKernel(earlier, original))
        return kernel;
    Kernel kernel = emitKernel(original);
    alike.emplace_back(original, kernel);
    return kernel;
  }

  Kernel emitKernel(Operation *original) {
    LLVM::LLVMFuncOp function = addFunction("vmesh_kernel", {pointer, i64, i64, pointer});
    function.setLinkage(LLVM::Linkage::Internal);
    function.setNoInline(true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(function.addEntryBlock(b));
    KernelFrame frame{unpack(function.getArgument(0), original->getOperandTypes()),
                      function.getArgument(1), function.getArgument(2), function.getArgument(3)};
    frame.askToGoOn = [&] {
      auto stop = LLVM::CallOp::create(b, declare("vmesh_rt_must_stop", {}, i64), ValueRange());
      return b.less(stop.getResult(), 1);
    };
    KernelSize size =
        TypeSwitch<Operation *, KernelSize>(original)
            .Case([&](kernel::LoopsOp op) { return emitLoops(b, op, frame, unit); })
            .Case([&](kernel::ContractOp op) { return emitContraction(b, op, frame, unit); })
            .Case([&](kernel::AttentionOp op) { return emitAttention(b, op, frame, unit); })
            .Case([&](kernel::FftOp op) { return emitTransform(op, frame); })
            .Case([&](kernel::TilesOp op) { return emitTiles(op, frame); });
    LLVM::ReturnOp::create(b, ValueRange());
    return {function, size};
  }

  void launch(Operation *op, ValueRange operands) {
    auto [function, size] = outline(op);
    auto work = static_cast<int64_t>(std::min(size.work, 1e18));
    call("vmesh_rt_launch", {LLVM::AddressOfOp::create(b, function), pack(operands),
                             b.index(size.tasks), b.index(work)});
  }

  KernelSize emitTransform(kernel::FftOp op, const KernelFrame &frame) {
    SmallVector<Value> arguments = {addStruct(describeTransform(op, unit)),
                                    addConstant(listRoots(op)),
                                    frame.operands[0],
                                    frame.operands[1],
                                    frame.begin,
                                    frame.end,
                                    frame.scratch};
    auto types = llvm::to_vector(ValueRange(arguments).getTypes());
    LLVM::CallOp::create(b, declare("vmesh_rt_transform", types, {}), arguments);
    return measureTransform(op);
  }

  /// A task is a tile, and calls the kernels in it for all their tasks.
  KernelSize emitTiles(kernel::TilesOp tiles, const KernelFrame &frame) {
    Block &body = *tiles.getBody();
    Value slots = addSlots(tiles);
    double work = 0;
    b.loop(frame.begin, frame.end, 1, [&](Value tile) {
      IRMapping mapping;
      mapping.map(body.getArgument(0), tile);
      mapping.map(body.getArguments().drop_front(), frame.operands);
      for (Operation &op : body) {
        auto operands = llvm::map_to_vector(op.getOperands(),
                                            [&](Value operand) { return mapping.lookup(operand); });
        if (isa<kernel::LoopsOp, kernel::ContractOp, kernel::FftOp>(op)) {
          Kernel inner = outline(&op);
          auto run = [&] {
            LLVM::CallOp::create(b, inner.function,
                                 ValueRange{pack(operands, slots), b.index(0),
                                            b.index(inner.size.tasks), frame.scratch});
          };
          // The kernels before it may have been cut short.
          kernel::writesDonor(&op) ? b.branch(frame.askToGoOn(), run) : run();
          work += inner.size.work;
        } else if (isa<kernel::ScratchOp>(op)) {
          mapping.map(op.getResult(0),
                      b.offset(frame.scratch, b.getI8Type(), b.index(rt::kPackingBytes)));
        } else if (isa<kernel::ViewOp, memref::ViewOp>(op)) {
          mapping.map(op.getResult(0), emitView(&op, operands));
        } else {
          b.clone(op, mapping);
        }
      }
    });
    return {tiles.getCount(), work * static_cast<double>(tiles.getCount())};
  }

  VectorUnit unit;
  /// By function, which is erased once it is emitted, and by hash.
  std::map<std::pair<Operation *, size_t>, SmallVector<std::pair<Operation *, Kernel>, 1>> outlined;
};

} // namespace

static LogicalResult refuseOtherStages(ModuleOp module) {
  WalkResult walked =
      module.walk([](Operation *op) -> WalkResult {
        if (isa<kernel::CheckOp, kernel::LaunchOp>(op))
          return op->emitOpError()
                 << "is for a GPU; compile it for CUDA, or start from an earlier stage";
        if (isa<memref::AllocOp>(op) && isa<kernel::TilesOp>(op->getParentOp()))
          return op->emitOpError() << "has no CPU code; run --vmesh-plan-memory first";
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
    const auto *bf16 = llvm::find(cpu::kBf16UnitNames, bf16Unit.getValue());
    if (!llvm::is_contained({0U, 128U, 256U, 512U}, mathBits) ||
        bf16 == cpu::kBf16UnitNames.end() || (bf16Unit != "none" && vectorBits != 512))
      return emitError(module.getLoc()) << "needs math-bits of 0, 128, 256 or 512, and a bf16-unit "
                                           "of none, or with 512 bits of pairs or tiles";
    cpu::VectorUnit unit{vectorBits, vectorRegisters, streamStores, mathBits,
                         static_cast<cpu::Bf16Unit>(bf16 - cpu::kBf16UnitNames.begin())};
    kernel::ContractOp::replaceMatmuls(module);
    return failure(failed(cpu::refuseOtherStages(module)) ||
                   failed(cpu::CpuEmitter(module, unit).emitModule()) ||
                   failed(cpu::expandMath(module, mathBits)));
  }

  void runOnOperation() override {
    if (failed(generate(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace vmesh
