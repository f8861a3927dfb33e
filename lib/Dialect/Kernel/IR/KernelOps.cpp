//===- KernelOps.cpp - One rank's program as kernels on flat buffers ------===//

#include "vmesh/Dialect/Kernel/IR/KernelOps.h"

#include "vmesh/Dialect/VMesh/IR/BytecodeVersion.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Dialect/VMesh/IR/Syntax.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include "vmesh/Dialect/Kernel/IR/KernelDialect.cpp.inc"

#define GET_OP_CLASSES
#include "vmesh/Dialect/Kernel/IR/KernelOps.cpp.inc"

namespace vmesh::kernel {

void KernelDialect::initialize() {
  addInterfaces<BytecodeVersion<1>>();
  addOperations<
#define GET_OP_LIST
#include "vmesh/Dialect/Kernel/IR/KernelOps.cpp.inc"
      >();
}

MemRefType getBufferType(Type tensor) {
  auto shaped = cast<ShapedType>(tensor);
  return MemRefType::get(shaped.getNumElements(), scalar::getStorageType(shaped.getElementType()));
}

std::optional<EntryInfo> EntryInfo::readFrom(Operation *function) {
  auto fields = function->getAttrOfType<DictionaryAttr>(kAttrName);
  if (!fields)
    return std::nullopt;
  auto typeAttr = fields.getAs<TypeAttr>("type");
  auto type = typeAttr ? dyn_cast<FunctionType>(typeAttr.getValue()) : nullptr;
  auto donated = fields.getAs<DenseI64ArrayAttr>("donated");
  auto donors = fields.getAs<DenseI64ArrayAttr>("donors");
  auto arena = fields.getAs<IntegerAttr>("arena_bytes");
  if (!type || !donated || !donors || !arena || donors.size() != type.getNumResults() ||
      llvm::any_of(donors.asArrayRef(),
                   [&](int64_t donor) { return donor >= type.getNumInputs(); }))
    return std::nullopt;
  return EntryInfo{type, SmallVector<int64_t>(donated.asArrayRef()),
                   SmallVector<int64_t>(donors.asArrayRef()), arena.getInt()};
}

void EntryInfo::writeTo(Operation *function) const {
  mlir::Builder b(function->getContext());
  function->setAttr(kAttrName,
                    b.getDictionaryAttr({{"type", TypeAttr::get(type)},
                                         {"donated", b.getDenseI64ArrayAttr(donated)},
                                         {"donors", b.getDenseI64ArrayAttr(donors)},
                                         {"arena_bytes", b.getI64IntegerAttr(arenaBytes)}}));
}

LogicalResult KernelDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  std::optional<EntryInfo> info = EntryInfo::readFrom(op);
  if (attribute.getName() != EntryInfo::kAttrName || !info)
    return op->emitOpError() << "has a malformed '" << attribute.getName().strref() << "'";
  return failure(failed(verifyTensorTypes(op, info->type.getInputs())) ||
                 failed(verifyTensorTypes(op, info->type.getResults())));
}

static LogicalResult verifyLoopRegion(Operation *op, ArrayRef<int64_t> sizes, TypeRange extra) {
  SmallVector<Type> expected(sizes.size(), IntegerType::get(op->getContext(), 64));
  llvm::append_range(expected, extra);
  if (!llvm::equal(op->getRegion(0).getArgumentTypes(), expected))
    return op->emitOpError() << "needs a region that takes " << expected;
  if (llvm::any_of(sizes, [](int64_t size) { return size < 1; }))
    return op->emitOpError() << "needs loops that run at least once";
  return success();
}

LogicalResult LoopsOp::verifyRegions() {
  if (getParallel() < 0 || getParallel() > std::ssize(getSizes()))
    return emitOpError() << "has more parallel loops than loops";
  return verifyLoopRegion(*this, getSizes(), getOperandTypes());
}

LogicalResult ReduceOp::verifyRegions() {
  auto yield = dyn_cast_or_null<YieldOp>(getBody()->empty() ? nullptr : &getBody()->back());
  if (!yield || yield.getValue().getType() != getType())
    return emitOpError() << "needs a region that yields " << getType();
  return verifyLoopRegion(*this, getSizes(), {});
}

LogicalResult TilesOp::verifyRegions() {
  for (Operation &op : *getBody())
    if (!isa<LoopsOp, MatmulOp, ViewOp, ScratchOp, memref::AllocOp, memref::ViewOp>(op) &&
        op.getName().getDialectNamespace() != "arith")
      return op.emitOpError() << "cannot be part of a tile";
  return verifyLoopRegion(*this, getCount(), getOperandTypes());
}

LogicalResult ScratchOp::verify() {
  if (!getElementType(*this).isInteger(8) || getType().getNumElements() > kMostTileBytes)
    return emitOpError() << "needs a buffer of at most " << kMostTileBytes << " bytes";
  return success();
}

LogicalResult MatmulOp::verify() {
  size_t loops = getSizes().size();
  if (getCounts().size() != 4 || llvm::sum_of(getCounts()) != static_cast<int64_t>(loops) ||
      llvm::any_of(getCounts(), [](int64_t count) { return count < 0; }) ||
      llvm::any_of(getSizes(), [](int64_t size) { return size < 1; }) ||
      getLhsStrides().size() != loops || getRhsStrides().size() != loops)
    return emitOpError() << "needs four counts, and a positive size and two strides for each loop";
  if (widens() && getElementType(getOut()) != getAccumulatorType(getElementType(getLhs())))
    return emitOpError() << "needs a result of the operands' type, or f32 for f16 and bf16";
  return success();
}

LogicalResult LaunchOp::verify() {
  if (getWritten().size() != getInputs().size())
    return emitOpError() << "needs an entry in 'written' for each operand";
  return success();
}

} // namespace vmesh::kernel
