//===- AssembleCuda.cpp - The kernels as an image for the driver ----------===//
//
// Before: the gpu.module holds kernels whose control flow is branches.
// After:  it holds them in the NVVM dialect, and the host's code has their image as a constant.
//
// The gpu.module stays, so that a module that was assembled for a GPU can still be assembled for
// the emulator, and the other way round.
//
//===----------------------------------------------------------------------===//

#include "Toolkit.h"
#include "vmesh/Codegen/LlvmPasses.h"
#include "vmesh/Codegen/Symbols.h"
#include "vmesh/Passes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace vmesh {

#define GEN_PASS_DEF_ASSEMBLECUDAPASS
#include "vmesh/Passes.h.inc"

namespace cuda {

using llvm::createStringError;
using llvm::Expected;

/// On the gpu.module, once it is assembled.
constexpr llvm::StringLiteral kFormatAttr = "format", kArchitecturesAttr = "architectures";
/// The kernels use nothing newer, so one PTX serves this and every later architecture.
constexpr llvm::StringLiteral kBaseArchitecture = "sm_80", kOldestArchitecture = "sm_75";

static LogicalResult convertToNvvm(gpu::GPUModuleOp kernels) {
  MLIRContext *context = kernels.getContext();
  LowerToLLVMOptions options(context);
  options.overrideIndexBitwidth(32);
  LLVMTypeConverter converter(context, options);
  configureGpuToNVVMTypeConverter(converter);

  // These are exact instructions. The square root in libdevice is only close, unless told
  // otherwise.
  RewritePatternSet instructions(context), rest(context);
  populateMathToLLVMConversionPatterns(converter, instructions);
  ConversionTarget exact(*context), all(*context);
  exact.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !isa<math::SqrtOp, math::AbsFOp, math::AbsIOp, math::FloorOp, math::CeilOp,
                math::RoundEvenOp, math::CopySignOp, math::FmaOp>(op);
  });

  populateGpuToNVVMConversionPatterns(converter, rest, /*benefit=*/2);
  arith::populateArithToLLVMConversionPatterns(converter, rest);
  cf::populateControlFlowToLLVMConversionPatterns(converter, rest);
  ub::populateUBToLLVMConversionPatterns(converter, rest);
  configureGpuToNVVMConversionLegality(all);
  all.addLegalOp<LLVM::SqrtOp, LLVM::FAbsOp, LLVM::FFloorOp, LLVM::FCeilOp, LLVM::RoundEvenOp,
                 LLVM::CopySignOp, LLVM::FMAOp>();
  // What libdevice has no function for is an instruction too.
  ConversionTarget left(*context);
  left.addLegalDialect<LLVM::LLVMDialect>();
  FrozenRewritePatternSet toInstructions(std::move(instructions));
  if (failed(applyPartialConversion(kernels, exact, toInstructions)) ||
      failed(applyPartialConversion(kernels, all, std::move(rest))) ||
      failed(applyPartialConversion(kernels, left, toInstructions)))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  kernels.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}

static Expected<std::unique_ptr<llvm::TargetMachine>> createTargetMachine(StringRef architecture) {
  [[maybe_unused]] static const bool isRegistered = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    return true;
  }();
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string problem;
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!target)
    return createStringError(problem);
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(triple, architecture, "+ptx70", {}, std::nullopt));
}

static const llvm::Function *findUnresolved(const llvm::Module &code) {
  auto found = llvm::find_if(code, [](const llvm::Function &function) {
    return function.isDeclaration() && !function.isIntrinsic() && !function.use_empty();
  });
  return found == code.end() ? nullptr : &*found;
}

static llvm::Error linkLibdevice(llvm::Module &code) {
  Expected<std::string> path = findLibdevice();
  if (!path)
    return path.takeError();
  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(*path, problem, code.getContext());
  if (!library)
    return createStringError("cannot read '" + *path + "': " + problem.getMessage());
  library->setTargetTriple(code.getTargetTriple());
  library->setDataLayout(code.getDataLayout());
  if (llvm::Linker::linkModules(code, std::move(library), llvm::Linker::LinkOnlyNeeded))
    return createStringError("cannot link '" + *path + "'");
  for (llvm::Function &function : code)
    if (!function.isDeclaration() && function.getCallingConv() != llvm::CallingConv::PTX_Kernel)
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  return llvm::Error::success();
}

static Expected<std::string> compileToPtx(llvm::Module &code, llvm::TargetMachine &target) {
  if (findUnresolved(code))
    if (llvm::Error error = linkLibdevice(code))
      return error;
  if (llvm::Error error = runLlvmPasses(code, target, "default<O3>"))
    return error;
  if (const llvm::Function *missing = findUnresolved(code))
    return createStringError("a kernel calls '" + missing->getName() +
                             "', which the CUDA toolkit's libdevice does not define");
  llvm::SmallString<0> ptx;
  llvm::raw_svector_ostream out(ptx);
  llvm::legacy::PassManager passes;
  if (target.addPassesToEmitFile(passes, out, nullptr, llvm::CodeGenFileType::AssemblyFile))
    return createStringError("this LLVM cannot write PTX");
  passes.run(code);
  return std::string(ptx);
}

/// An image comes without its size, so the bitcode goes behind LLVM's header that gives it.
static std::string writeWrappedBitcode(const llvm::Module &code) {
  constexpr uint32_t kMagic = 0x0B17C0DE, kHeaderBytes = 20;
  std::string bitcode, image;
  llvm::raw_string_ostream bitcodeStream(bitcode), out(image);
  llvm::WriteBitcodeToFile(code, bitcodeStream);
  llvm::support::endian::write_array<uint32_t>(
      out, {kMagic, 0, kHeaderBytes, static_cast<uint32_t>(bitcode.size()), 0},
      llvm::endianness::little);
  out << bitcode;
  return image;
}

static Expected<std::string> buildImage(gpu::GPUModuleOp kernels, StringRef format,
                                        ArrayRef<std::string> architectures) {
  StringRef base = llvm::is_contained(architectures, kOldestArchitecture) ? kOldestArchitecture
                                                                          : kBaseArchitecture;
  auto target = createTargetMachine(base);
  if (!target)
    return target.takeError();
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(kernels, context);
  if (!code)
    return createStringError("the kernels have no form in LLVM IR");
  code->setTargetTriple((*target)->getTargetTriple());
  code->setDataLayout((*target)->createDataLayout());
  if (format == "bitcode")
    return writeWrappedBitcode(*code);

  Expected<std::string> ptx = compileToPtx(*code, **target);
  if (!ptx)
    return ptx.takeError();
  if (format == "ptx")
    return *ptx + '\0';
  SmallVector<Spill> spills;
  Expected<std::string> fatbin = assembleFatbin(*ptx, base, architectures, spills);
  // The assembler may spill by choice, to fit more blocks on a multiprocessor. Forbid that.
  bool isRelaxed = false;
  for (const Spill &spill : spills) {
    Operation *kernel = kernels.lookupSymbol(spill.kernel);
    StringRef fewestBlocks = NVVM::NVVMDialect::getMinctasmAttrName();
    if (kernel && !kernel->hasAttr(fewestBlocks)) {
      kernel->setAttr(fewestBlocks, mlir::Builder(kernel).getI32IntegerAttr(1));
      isRelaxed = true;
    }
  }
  if (fatbin && isRelaxed)
    return buildImage(kernels, format, architectures);
  for (const Spill &spill : spills) {
    Operation *kernel = kernels.lookupSymbol(spill.kernel);
    emitWarning((kernel ? kernel : kernels)->getLoc())
        << "the kernel '" << spill.kernel << "' spills registers on " << spill.architecture
        << ", which is slow";
  }
  return fatbin;
}

} // namespace cuda

namespace {

struct AssembleCudaPass : impl::AssembleCudaPassBase<AssembleCudaPass> {
  using Base::Base;

  LogicalResult checkOptions(Location loc) {
    if (!llvm::is_contained<StringRef>({"fatbin", "ptx", "bitcode"}, format))
      return emitError(loc) << "the format must be fatbin, ptx or bitcode, and not '" << format
                            << "'";
    llvm::Regex known("^sm_(75|([89]|[1-9][0-9])[0-9][af]?)$");
    for (const std::string &architecture : architectures)
      if (!known.match(architecture))
        return emitError(loc) << "'" << architecture
                              << "' is not a CUDA architecture from sm_75 on, such as sm_90";
    return success();
  }

  LogicalResult assemble(ModuleOp module) {
    if (failed(checkOptions(module.getLoc())))
      return failure();
    auto kernels = module.lookupSymbol<gpu::GPUModuleOp>(kKernelsName);
    auto image = module.lookupSymbol<LLVM::GlobalOp>(kImageName);
    if (!kernels || !image)
      return success();
    if (auto done = kernels->getAttrOfType<StringAttr>(cuda::kFormatAttr);
        done && (done == "bitcode") == (format == "bitcode"))
      return success();

    SmallVector<std::string> chosen(architectures.begin(), architectures.end());
    if (chosen.empty())
      chosen = {"sm_80", "sm_90", "sm_100"};
    if (failed(cuda::convertToNvvm(kernels)))
      return failure();
    llvm::Expected<std::string> bytes = cuda::buildImage(kernels, format, chosen);
    if (!bytes)
      return emitError(image.getLoc()) << llvm::toString(bytes.takeError());

    mlir::Builder b(&getContext());
    image.setGlobalType(LLVM::LLVMArrayType::get(b.getI8Type(), bytes->size()));
    image.setValueAttr(b.getStringAttr(*bytes));
    kernels->setAttr(cuda::kFormatAttr, b.getStringAttr(format));
    kernels->removeAttr(cuda::kArchitecturesAttr);
    if (format == "fatbin")
      kernels->setAttr(cuda::kArchitecturesAttr,
                       b.getStrArrayAttr(llvm::to_vector_of<StringRef>(chosen)));
    return success();
  }

  void runOnOperation() override {
    if (failed(assemble(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace vmesh
