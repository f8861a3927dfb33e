//===- KernelOps.cpp - One rank's program as kernels on flat buffers ------===//

#include "vmesh/Dialect/Kernel/IR/KernelOps.h"

#include "KernelChecks.h"
#include "vmesh/Dialect/Comm/IR/CommDialect.h.inc"
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Dialect/VMesh/IR/BytecodeVersion.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Dialect/VMesh/IR/Syntax.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include "vmesh/Dialect/Kernel/IR/KernelDialect.cpp.inc"
#include "vmesh/Dialect/Kernel/IR/KernelInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "vmesh/Dialect/Kernel/IR/KernelOps.cpp.inc"

namespace vmesh::kernel {

void KernelDialect::initialize() {
  addInterfaces<BytecodeVersion<1>>();
  addOperations<
#define GET_OP_LIST
#include "vmesh/Dialect/Kernel/IR/KernelOps.cpp.inc"
      >();
  addStructuredKernels();
}

bool isScalar(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1U, 8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth());
  return type.isF16() || type.isBF16() || type.isF32() || type.isF64();
}

bool isBuffer(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  return buffer && buffer.getRank() == 1 && buffer.hasStaticShape() &&
         buffer.getDimSize(0) <= kLongestBuffer && buffer.getLayout().isIdentity() &&
         !buffer.getMemorySpace() && isScalar(buffer.getElementType()) &&
         !buffer.getElementType().isInteger(1);
}

MemRefType getBufferType(Type tensor) {
  auto shaped = cast<ShapedType>(tensor);
  if (auto pair = dyn_cast<ComplexType>(shaped.getElementType()))
    return MemRefType::get(2 * shaped.getNumElements(), pair.getElementType());
  return MemRefType::get(shaped.getNumElements(), scalar::getStorageType(shaped.getElementType()));
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

bool isCountable(ArrayRef<int64_t> sizes) {
  double count = 1;
  for (int64_t size : sizes)
    count *= static_cast<double>(size);
  return count <= static_cast<double>(kLongestBuffer);
}

bool isArithmetic(Operation &op, bool mayUseIndex) {
  auto isAllowed = [&](Type type) { return isScalar(type) || (mayUseIndex && type.isIndex()); };
  return llvm::is_contained({"arith", "math"}, op.getName().getDialectNamespace()) &&
         op.getNumResults() == 1 && llvm::all_of(op.getResultTypes(), isAllowed) &&
         llvm::all_of(op.getOperandTypes(), isAllowed);
}

static LogicalResult verifyScalarCode(Block &body) {
  for (Operation &op : body)
    if (!isa<LoadOp, StoreOp, ReduceOp, FoldOp, YieldOp, RandomBitsOp, CheckOp>(op) &&
        !isArithmetic(op, /*mayUseIndex=*/false))
      return op.emitOpError() << "cannot be part of a kernel";
  return success();
}

static LogicalResult verifyLoopRegion(Operation *op, ArrayRef<int64_t> sizes, TypeRange extra) {
  SmallVector<Type> expected(sizes.size(), IntegerType::get(op->getContext(), 64));
  llvm::append_range(expected, extra);
  if (!llvm::equal(op->getRegion(0).getArgumentTypes(), expected))
    return op->emitOpError() << "needs a region that takes " << expected;
  if (llvm::any_of(sizes, [](int64_t size) { return size < 1; }))
    return op->emitOpError() << "needs loops that run at least once";
  if (!isCountable(sizes))
    return op->emitOpError() << "runs more than 2^56 times";
  return success();
}

LogicalResult LoopsOp::verifyRegions() {
  if (getParallel() < 0 || getParallel() > std::ssize(getSizes()))
    return emitOpError() << "has more parallel loops than loops";
  return failure(failed(verifyLoopRegion(*this, getSizes(), getOperandTypes())) ||
                 failed(verifyScalarCode(*getBody())));
}

LogicalResult YieldOp::verify() {
  if (isa_and_present<KernelDialect>((*this)->getParentOp()->getDialect()) &&
      !(*this)->getParentOp()->hasTrait<OpTrait::NoTerminator>())
    return success();
  return emitOpError() << "belongs in a reduction or a contraction";
}

LogicalResult verifyYields(Region &region, TypeRange types) {
  Block &body = region.front();
  auto yield = dyn_cast_or_null<YieldOp>(body.empty() ? nullptr : &body.back());
  if (yield && llvm::equal(yield.getOperandTypes(), types))
    return success();
  return region.getParentOp()->emitOpError() << "needs a region that yields " << types;
}

LogicalResult verifyFunction(Region &region, TypeRange arguments, TypeRange results) {
  if (!llvm::equal(region.getArgumentTypes(), arguments))
    return region.getParentOp()->emitOpError() << "needs a region that takes " << arguments;
  if (failed(verifyYields(region, results)))
    return failure();
  auto isInside = [&](Value value) { return value.getParentRegion() == &region; };
  for (Operation &op : region.front())
    if (!(isa<YieldOp>(op) || isArithmetic(op, /*mayUseIndex=*/false)) ||
        !llvm::all_of(op.getOperands(), isInside))
      return op.emitOpError()
             << "cannot stand here, where there is only arithmetic on the arguments";
  return success();
}

LogicalResult FoldOp::verifyRegions() {
  if (getSizes().empty() || getNumResults() == 0)
    return emitOpError() << "needs at least one loop and one value";
  SmallVector<Type> twice(getResultTypes());
  llvm::append_range(twice, getResultTypes());
  return failure(failed(verifyYields(getRegion(), getResultTypes())) ||
                 failed(verifyLoopRegion(*this, getSizes(), {})) ||
                 failed(verifyScalarCode(getTerms())) ||
                 failed(verifyFunction(getCombiner(), twice, getResultTypes())));
}

LogicalResult ReduceOp::verifyRegions() {
  if (failed(verifyYields(getRegion(), getType())))
    return failure();
  if (getSizes().empty() || getCombiner() == Combiner::Avg)
    return emitOpError() << "needs at least one loop, and sum, prod, max or min";
  return failure(failed(verifyLoopRegion(*this, getSizes(), {})) ||
                 failed(verifyScalarCode(*getBody())));
}

LogicalResult TilesOp::verifyRegions() {
  for (Operation &op : *getBody())
    if (!isa<LoopsOp, MatmulOp, ContractOp, FftOp, ViewOp, ScratchOp, memref::AllocOp,
             memref::ViewOp>(op) &&
        !isArithmetic(op, /*mayUseIndex=*/true))
      return op.emitOpError() << "cannot be part of a tile";
  return verifyLoopRegion(*this, getCount(), getOperandTypes());
}

LogicalResult ScratchOp::verify() {
  if (!getElementType(*this).isInteger(8) || getType().getNumElements() > kMostTileBytes)
    return emitOpError() << "needs a buffer of at most " << kMostTileBytes << " bytes";
  return success();
}

//===----------------------------------------------------------------------===//
// Library calls
//===----------------------------------------------------------------------===//

bool staysWithin(Value buffer, ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides, int64_t offset) {
  int64_t last = offset;
  for (auto [size, stride] : llvm::zip_equal(sizes, strides)) {
    int64_t reach = 0;
    if (stride < 0 || stride > kLongestBuffer || llvm::MulOverflow(size - 1, stride, reach) ||
        llvm::AddOverflow(last, reach, last))
      return false;
  }
  return offset >= 0 && last < getNumElements(buffer);
}

LogicalResult MatmulOp::verify() {
  size_t loops = getSizes().size();
  if (getCounts().size() != 4 ||
      llvm::any_of(getCounts(), [&](uint64_t count) { return count > loops; }) ||
      llvm::sum_of(getCounts()) != static_cast<int64_t>(loops) ||
      llvm::any_of(getSizes(), [](int64_t size) { return size < 1; }) ||
      getLhsStrides().size() != loops || getRhsStrides().size() != loops)
    return emitOpError() << "needs four counts, and a positive size and two strides for each loop";
  if (widens() && getElementType(getOut()) != getAccumulatorType(getElementType(getLhs())))
    return emitOpError() << "needs a result of the operands' type, or f32 for f16 and bf16";
  if (!getElementType(getLhs()).isFloat())
    return emitOpError() << "needs floats";
  ArrayRef<int64_t> kept = getSizes().drop_back(getCounts().back());
  if (!isCountable(kept) || !isCountable(getSizes().drop_front(kept.size())) ||
      countElements(kept) > getNumElements(getOut()) ||
      !staysWithin(getLhs(), getSizes(), getLhsStrides()) ||
      !staysWithin(getRhs(), getSizes(), getRhsStrides()))
    return emitOpError() << "reaches past the end of a buffer";
  return success();
}

LogicalResult LaunchOp::verify() {
  if (getWritten().size() != getInputs().size())
    return emitOpError() << "needs an entry in 'written' for each operand";
  return success();
}

static LogicalResult verifyHolds(Operation *op, Value buffer, Type tensor) {
  if (failed(verifyTensorTypes(op, tensor)))
    return failure();
  bool holds = isa<RankedTensorType>(tensor) && !hasUnknownSize(tensor);
  if (holds) {
    // A complex number is two elements.
    Type element = cast<ShapedType>(tensor).getElementType();
    holds = getElementType(buffer) == scalar::getStorageType(getPartType(element)) &&
            getNumElements(buffer) >=
                cast<ShapedType>(tensor).getNumElements() * (isa<ComplexType>(element) ? 2 : 1);
  }
  return holds ? success() : op->emitOpError() << "needs a buffer that holds " << tensor;
}

/// For an op that works along `dim` of `input`, which holds `tensor`.
static LogicalResult verifyLines(Operation *op, Value input, Type tensor, int64_t dim) {
  auto type = cast<ShapedType>(tensor);
  if (dim < 0 || dim >= type.getRank() || isa<ComplexType>(type.getElementType()))
    return op->emitOpError() << "needs a dim of a tensor of real numbers or booleans";
  return verifyHolds(op, input, tensor);
}

LogicalResult CollectiveOp::verify() { return verifyHolds(*this, getInput(), getInputType()); }

LogicalResult MessageOp::verify() { return verifyHolds(*this, getBuffer(), getMessageType()); }

LogicalResult ScanOp::verify() {
  if (getCombiner() == Combiner::Avg)
    return emitOpError() << "needs sum, prod, max or min";
  return failure(failed(verifyLines(*this, getInput(), getInputType(), getDim())) ||
                 failed(verifyHolds(*this, getOutput(), getInputType())));
}

LogicalResult SortOp::verify() {
  if (failed(verifyLines(*this, getKeys(), getInputType(), getDim())))
    return failure();
  if (getKept() < 0 || getKept() > cast<ShapedType>(getInputType()).getDimSize(getDim()))
    return emitOpError() << "cannot keep " << getKept() << " elements of a line";
  if (getSkipped() < 0)
    return emitOpError() << "cannot skip " << getSkipped() << " elements of a line";
  if (getElementType(getSortedKeys()) != getElementType(getKeys()) ||
      !getElementType(getLabels()).isInteger(64) ||
      !getElementType(getSortedLabels()).isInteger(64))
    return emitOpError() << "needs keys of one type, and labels of i64";
  return success();
}

LogicalResult verifyBuffersOfCall(Operation *op, FunctionType callee) {
  SmallVector<Type> tensors(callee.getInputs());
  llvm::append_range(tensors, callee.getResults());
  if (tensors.size() != op->getNumOperands())
    return op->emitOpError() << "needs a buffer for each operand and result of its callee";
  for (auto [buffer, tensor] : llvm::zip_equal(op->getOperands(), tensors))
    if (failed(verifyHolds(op, buffer, tensor)))
      return failure();
  return success();
}

LogicalResult CallOp::verify() { return verifyBuffersOfCall(*this, getCalleeType()); }

} // namespace vmesh::kernel
