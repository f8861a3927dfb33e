//===- EntryInfo.cpp - A function that takes buffers ----------------------===//

#include "vmesh/Dialect/Kernel/IR/KernelOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace vmesh::kernel {

std::optional<EntryInfo> EntryInfo::readFrom(Operation *function) {
  auto fields = function->getAttrOfType<DictionaryAttr>(kAttrName);
  if (!fields)
    return std::nullopt;
  auto typeAttr = fields.getAs<TypeAttr>("type");
  auto type = typeAttr ? dyn_cast<FunctionType>(typeAttr.getValue()) : nullptr;
  auto donated = fields.getAs<DenseI64ArrayAttr>("donated");
  auto donors = fields.getAs<DenseI64ArrayAttr>("donors");
  auto arena = fields.getAs<IntegerAttr>("arena_bytes");
  if (!type || !donated || !donors || !arena || donors.size() != type.getNumResults())
    return std::nullopt;
  auto isArgument = [&](int64_t number) { return number >= 0 && number < type.getNumInputs(); };
  if (!llvm::all_of(donated.asArrayRef(), isArgument) ||
      !llvm::all_of(donors.asArrayRef(), [&](int64_t n) { return n == -1 || isArgument(n); }) ||
      !arena.getType().isSignlessInteger(64) || arena.getValue().ugt(kLongestBuffer))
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

bool isDonor(Value buffer) {
  auto argument = dyn_cast<BlockArgument>(buffer);
  if (!argument || !isBuffer(buffer.getType()))
    return false;
  Block *block = argument.getOwner();
  Operation *owner = block->getParentOp();
  // Their regions take the operands last.
  if (isa<LoopsOp, TilesOp>(owner))
    return isDonor(owner->getOperand(argument.getArgNumber() + owner->getNumOperands() -
                                     block->getNumArguments()));
  std::optional<EntryInfo> info = EntryInfo::readFrom(owner);
  return info && llvm::is_contained(info->donors, argument.getArgNumber());
}

bool writesDonor(Operation *op) {
  auto loops = dyn_cast<LoopsOp>(op);
  return loops && llvm::any_of(loops.getOps<StoreOp>(),
                               [](StoreOp store) { return isDonor(store.getBuffer()); });
}

/// The back ends make each buffer a pointer, which only the ops that they replace can take or give.
static LogicalResult verifyBufferUses(Operation *op) {
  bool mayUseBuffers = isa_and_present<KernelDialect, memref::MemRefDialect>(op->getDialect());
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  for (Type type : types) {
    if (!isa<BaseMemRefType>(type))
      continue;
    if (!isBuffer(type))
      return op->emitOpError() << "uses " << type << ", which is not a flat buffer";
    if (!mayUseBuffers)
      return op->emitOpError() << "cannot take or give a buffer";
  }
  return success();
}

static LogicalResult verifyEntryBody(Operation *function) {
  Region &body = function->getRegion(0);
  auto type = function->getAttrOfType<TypeAttr>("function_type");
  auto signature = type ? dyn_cast<FunctionType>(type.getValue()) : nullptr;
  if (!body.hasOneBlock() || !signature || signature.getNumResults() != 0 ||
      !llvm::all_of(body.getArgumentTypes(), isBuffer))
    return function->emitOpError() << "needs one block that takes flat buffers, and no results";
  return failure(
      body.walk([](Operation *op) -> WalkResult { return verifyBufferUses(op); }).wasInterrupted());
}

LogicalResult KernelDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  if ((attribute.getName() == kSelectedAttr || attribute.getName() == kTightAttr) &&
      isa<func::FuncOp>(op))
    return success();
  std::optional<EntryInfo> info = EntryInfo::readFrom(op);
  if (attribute.getName() != EntryInfo::kAttrName || !info)
    return op->emitOpError() << "has a malformed '" << attribute.getName().strref() << "'";
  if (failed(verifyTensorTypes(op, info->type.getInputs())) ||
      failed(verifyTensorTypes(op, info->type.getResults())))
    return failure();
  bool hasBody = isa<func::FuncOp>(op) && op->getNumRegions() == 1 && !op->getRegion(0).empty();
  return hasBody ? verifyEntryBody(op) : success();
}

} // namespace vmesh::kernel
