//===- GenerateCuda.cpp - The host's side of a CUDA program ---------------===//
//
// Before: each function has a memory plan, and holds launches.
// After:  each is an rt::EntryFn that calls the functions of CudaAbi.h. The image of the kernels is
//         a constant that is still empty.
//
//===----------------------------------------------------------------------===//

#include "DeviceKernel.h"
#include "vmesh/Codegen/HostEmitter.h"
#include "vmesh/Codegen/Symbols.h"
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Passes.h"
#include "vmesh/Runtime/CudaAbi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

namespace vmesh {

#define GEN_PASS_DEF_GENERATECUDAPASS
#include "vmesh/Passes.h.inc"

namespace {

int64_t countBytes(Type type) {
  auto shaped = cast<ShapedType>(type);
  return shaped.getNumElements() * shaped.getElementTypeBitWidth() / 8;
}

class CudaEmitter final : public HostEmitter {
public:
  CudaEmitter(ModuleOp module, ArrayRef<std::string> tf32, bool anyOrder)
      : HostEmitter(module), tf32(tf32), anyOrder(anyOrder) {}

private:
  FailureOr<Value> emitOp(Operation *original, ValueRange operands) override {
    Value result;
    LogicalResult outcome = success();
    TypeSwitch<Operation *>(original)
        .Case([&](kernel::LaunchOp op) { emitLaunch(op, operands); })
        .Case([&](kernel::MatmulOp op) { outcome = emitMatmul(op, operands); })
        .Case([&](kernel::CallOp op) { emitCustomCall("vmesh_rt_cuda_custom_call", op, operands); })
        .Case([&](kernel::LibraryOp op) { emitRoutine(op, operands); })
        .Case([&](kernel::EndOp) {})
        .Case([&](kernel::StatusOp) { result = call("vmesh_rt_cuda_status", {}, pointer); })
        .Case([&](kernel::CheckNumberOp op) {
          result = call("vmesh_rt_cuda_check", {addString(op.getMessage()), getSite()}, i64);
        })
        .Case([&](kernel::LoadOp op) {
          Value slot = pack({}), address = b.offset(operands[0], op.getType(), operands[1]);
          call("vmesh_rt_cuda_read",
               {slot, address, b.index(op.getType().getIntOrFloatBitWidth() / 8), getSite()});
          result = b.load(op.getType(), slot, b.index(0));
        })
        .Default([&](Operation *op) { outcome = refuse(op); });
    if (failed(outcome))
      return failure();
    return result;
  }

  static LogicalResult refuse(Operation *op) {
    return op->emitOpError()
           << "has no CUDA code; run --vmesh-map-to-gpu and --vmesh-plan-memory first";
  }

  Value emitConstant(DenseElementsAttr value) override {
    if (value.empty())
      return addConstant(value);
    return call("vmesh_rt_cuda_constant",
                {addConstant(value), b.index(countBytes(value.getType())), getSite()}, pointer);
  }

  void emitLaunch(kernel::LaunchOp op, ValueRange operands) {
    SmallVector<int64_t> uses;
    for (auto [operand, isWritten] : llvm::zip_equal(op.getOperands(), op.getWritten())) {
      bool isData =
          isa<MemRefType>(operand.getType()) && !operand.getDefiningOp<kernel::StatusOp>();
      uses.append({isData ? countBytes(operand.getType()) : 0, isData && isWritten});
    }
    rt::LaunchHeader header{op.getBlocks(), 1, 1, op.getThreads(), 1, 1, 0, std::ssize(operands)};
    call("vmesh_rt_cuda_launch", {getImage(), addString(op.getKernel()), addStruct(header, uses),
                                  pack(operands), getSite()});
  }

  void emitRoutine(kernel::LibraryOp op, ValueRange buffers) {
    Block &otherwise = b.getInsertionPoint()->getRegion(0).front();
    FunctionType type = op.getCalleeType();
    bool slides = op.getRoutine().starts_with("convolution");
    rt::RoutineHeader header{type.getNumInputs(), type.getNumResults(), std::ssize(op.getOptions()),
                             llvm::is_contained(tf32, slides ? "convolution" : "matmul"),
                             anyOrder && cuda::isAlone(op)};
    auto words =
        llvm::map_to_vector(op.getOptions(), [](double x) { return std::bit_cast<int64_t>(x); });
    encodeTypes(type, words);
    Value isDone =
        call("vmesh_rt_cuda_routine",
             {addString(op.getRoutine()), addStruct(header, words), pack(buffers), getSite()}, i64);
    auto branch = scf::IfOp::create(
        b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, isDone, b.index(0)));
    branch.thenBlock()->getOperations().splice(branch.thenBlock()->begin(),
                                               otherwise.getOperations());
  }

  Value getImage() {
    if (!image) {
      OpBuilder detached(b.getContext());
      image =
          LLVM::GlobalOp::create(detached, b.getLoc(), LLVM::LLVMArrayType::get(b.getI8Type(), 0),
                                 /*isConstant=*/true, LLVM::Linkage::Private, kImageName,
                                 b.getStringAttr(""), /*alignment=*/8);
      symbols.insert(image);
    }
    return LLVM::AddressOfOp::create(b, image);
  }

  LogicalResult emitMatmul(kernel::MatmulOp op, ValueRange buffers) {
    if (op.getCounts() != ArrayRef<int64_t>{1, 1, 1, 1})
      return refuse(op);
    ArrayRef<int64_t> sizes = op.getSizes(), lhs = op.getLhsStrides(), rhs = op.getRhsStrides();
    if (*llvm::max_element(sizes) > INT32_MAX)
      return op.emitError() << "cuBLASLt multiplies matrices with at most " << INT32_MAX
                            << " rows, columns and batches; shard this contraction further";
    rt::MatmulHeader header{.inputType = encodeElementType(op.getLhs().getType()),
                            .outputType = encodeElementType(op.getOut().getType()),
                            .batch = sizes[0],
                            .rows = sizes[1],
                            .columns = sizes[2],
                            .depth = sizes[3],
                            .lhsBatchStride = lhs[0],
                            .lhsRowStride = lhs[1],
                            .lhsDepthStride = lhs[3],
                            .rhsBatchStride = rhs[0],
                            .rhsDepthStride = rhs[3],
                            .rhsColumnStride = rhs[2]};
    call(llvm::is_contained(tf32, "matmul") ? "vmesh_rt_cuda_matmul_tf32" : "vmesh_rt_cuda_matmul",
         {addStruct(header), buffers[0], buffers[1], buffers[2], getSite()});
    return success();
  }

  ArrayRef<std::string> tf32;
  bool anyOrder;
  LLVM::GlobalOp image;
};

struct GenerateCudaPass : impl::GenerateCudaPassBase<GenerateCudaPass> {
  using Base::Base;

  void runOnOperation() override {
    for (const std::string &name : tf32) {
      if (name != "matmul" && name != "convolution") {
        emitError(getOperation().getLoc())
            << "'tf32' lists matmul and convolution, not '" << name << "'";
        return signalPassFailure();
      }
    }
    if (failed(CudaEmitter(getOperation(), tf32, anyOrder).emitModule()))
      signalPassFailure();
  }
};

} // namespace
} // namespace vmesh
