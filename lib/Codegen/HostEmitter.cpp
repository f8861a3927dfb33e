//===- HostEmitter.cpp - The code around the kernels, as runtime calls ----===//

#include "vmesh/Codegen/HostEmitter.h"

#include "vmesh/Codegen/Symbols.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"
#include "vmesh/Interfaces/SymbolUsers.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

namespace vmesh {

HostEmitter::HostEmitter(ModuleOp module)
    : symbols(module), b(module.getLoc(), module.getContext()), pointer(b.getPointerType()),
      i64(b.getI64Type()) {}

LogicalResult HostEmitter::emitModule() {
  auto module = cast<ModuleOp>(symbols.getOp());
  if (failed(checkNoOutsideUsers(module, llvm::IsaPred<func::FuncOp, memref::GlobalOp>)))
    return failure();
  for (func::FuncOp function : llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
    if (function.isExternal())
      continue;
    std::optional<kernel::EntryInfo> info = kernel::EntryInfo::readFrom(function);
    if (!info ||
        function.getNumArguments() != info->type.getNumInputs() + info->type.getNumResults() + 1)
      return function.emitOpError() << "has no memory plan; run --vmesh-to-kernels and "
                                       "--vmesh-plan-memory first";
    if (failed(emitEntry(function)))
      return failure();
  }
  for (memref::GlobalOp global : llvm::make_early_inc_range(module.getOps<memref::GlobalOp>()))
    global.erase();
  return success();
}

LogicalResult HostEmitter::emitEntry(func::FuncOp function) {
  b.setLoc(function.getLoc());
  LLVM::LLVMFuncOp entry = addFunction(kEntryPrefix + function.getSymName(), {pointer, pointer});
  entry->setAttr(kernel::EntryInfo::kAttrName, function->getAttr(kernel::EntryInfo::kAttrName));
  if (Attribute mesh = function->getAttr(kPerRankAttr))
    entry->setAttr(kPerRankAttr, mesh);
  b.setInsertionPointToStart(entry.addEntryBlock(b));
  rank = entry.getArgument(0);

  slots = addSlots(function);
  IRMapping mapping;
  mapping.map(function.getArguments(), unpack(entry.getArgument(1), function.getArgumentTypes()));
  for (Operation &op : function.front().without_terminator())
    b.clone(op, mapping);
  LLVM::ReturnOp::create(b, ValueRange());

  // The emitters read types from the originals, and take operands from the copies.
  SmallVector<std::pair<Operation *, Operation *>> pairs;
  function.front().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (Operation *copy = mapping.lookupOrNull(op))
      pairs.emplace_back(op, copy);
    return op->hasTrait<OpTrait::IsIsolatedFromAbove>() ? WalkResult::skip()
                                                        : WalkResult::advance();
  });
  for (auto [original, copy] : pairs)
    if (failed(rewrite(original, copy)))
      return failure();
  symbols.erase(function);
  return success();
}

/// Replaces `copy`, whose buffers are pointers by now, unless upstream can convert it.
LogicalResult HostEmitter::rewrite(Operation *original, Operation *copy) {
  if (!isa_and_present<kernel::KernelDialect, memref::MemRefDialect>(original->getDialect()))
    return success();
  b.setLoc(original->getLoc());
  b.setInsertionPoint(copy);
  ValueRange operands = copy->getOperands();
  FailureOr<Value> result = Value();
  TypeSwitch<Operation *>(original)
      .Case([&](kernel::CollectiveOp op) { emitCollective(op, operands); })
      .Case([&](kernel::MessageOp op) { emitMessage(op, operands); })
      .Case([&](kernel::IsRunningOp) {
        result =
            Value(arith::TruncIOp::create(b, b.getI1Type(), call("vmesh_rt_is_running", {}, i64)));
      })
      .Case([&](kernel::FailOp op) {
        call("vmesh_rt_fail", {addString(op.getMessage()), operands[0], getSite()});
      })
      .Case([&](kernel::MarkOp op) { call("vmesh_rt_mark", {b.index(op.getStep())}); })
      .Case([&](kernel::SeedOp) { result = call("vmesh_rt_seed", {}, i64); })
      .Case([&](kernel::RankOp op) {
        result = call("vmesh_rt_index_in_group", {b.index(op.getAxes())}, i64);
      })
      .Case([&](memref::ViewOp op) { result = emitView(op, operands); })
      .Case([&](memref::GetGlobalOp op) {
        auto value = dyn_cast_or_null<DenseElementsAttr>(
            symbols.lookup<memref::GlobalOp>(op.getName()).getInitialValueAttr());
        if (value)
          result = emitConstant(value);
        else
          result = op.emitOpError() << "needs a global whose value is dense";
      })
      .Default([&](Operation *op) { result = emitOp(op, operands); });
  if (failed(result))
    return failure();
  if (*result)
    copy->getResult(0).replaceAllUsesWith(*result);
  copy->erase();
  return success();
}

static rt::CollectiveKind getKind(kernel::CollectiveOp op) {
  using enum rt::CollectiveKind;
  if (op.getRoot() || op.getShift())
    return op.getRoot() ? Broadcast : Permute;
  if (op.getCombiner())
    return op.getSplitDim() ? ReduceScatter : AllReduce;
  return op.getSplitDim() ? AllToAll : AllGather;
}

void HostEmitter::emitCollective(kernel::CollectiveOp op, ValueRange buffers) {
  auto type = cast<ShapedType>(op.getInputType());
  rt::CollectiveHeader header{getKind(op),
                              op.getAxes(),
                              encodeElementType(type),
                              static_cast<int64_t>(op.getCombiner().value_or(Combiner::Sum)),
                              op.getSplitDim().value_or(-1),
                              op.getConcatDim().value_or(-1),
                              op.getRoot().value_or(op.getShift().value_or(0)),
                              type.getRank()};
  call("vmesh_rt_collective",
       {addStruct(header, type.getShape()), buffers[0], buffers[1], getSite()});
}

void HostEmitter::emitMessage(kernel::MessageOp op, ValueRange operands) {
  auto type = cast<ShapedType>(op.getMessageType());
  rt::MessageHeader header{op.getAxes(), op.getTag(), encodeElementType(type), type.getRank()};
  call(op.getIsSend() ? "vmesh_rt_send" : "vmesh_rt_receive",
       {addStruct(header, type.getShape()), operands[0], operands[1], getSite()});
}

void HostEmitter::encodeTypes(FunctionType type, SmallVectorImpl<int64_t> &words) {
  for (Type tensor : llvm::concat<const Type>(type.getInputs(), type.getResults())) {
    words.append({encodeElementType(tensor), cast<ShapedType>(tensor).getRank()});
    llvm::append_range(words, cast<ShapedType>(tensor).getShape());
  }
}

void HostEmitter::emitCustomCall(StringRef function, kernel::CallOp op, ValueRange buffers) {
  FunctionType type = op.getCalleeType();
  SmallVector<int64_t> words;
  encodeTypes(type, words);
  LLVM::LLVMFuncOp body =
      declare((kCustomCallPrefix + op.getSymbol()).str(), {pointer, i64, pointer, i64}, pointer);
  call(function,
       {LLVM::AddressOfOp::create(b, body), pack(buffers), addConstant(b.getI64TensorAttr(words)),
        b.index(type.getNumInputs()), b.index(type.getNumResults()), getSite()});
}

Value HostEmitter::addSlots(Operation *scope) {
  unsigned mostOperands = 1;
  scope->walk([&](Operation *op) { mostOperands = std::max(mostOperands, op->getNumOperands()); });
  return LLVM::AllocaOp::create(b, pointer, i64, b.index(mostOperands));
}

Value HostEmitter::pack(ValueRange operands, Value array) {
  array = array ? array : slots;
  for (auto [index, operand] : llvm::enumerate(operands))
    LLVM::StoreOp::create(b, operand, b.offset(array, i64, b.index(index)));
  return array;
}

Value HostEmitter::emitView(Operation *view, ValueRange operands) {
  Value start = operands[1];
  if (start.getType().isIndex())
    start = b.createOrFold<arith::IndexCastOp>(i64, start);
  return b.offset(operands[0], getElementType(view->getOperand(0)), start);
}

SmallVector<Value> HostEmitter::unpack(Value array, TypeRange types) {
  SmallVector<Value> values;
  for (auto [index, type] : llvm::enumerate(types))
    values.push_back(LLVM::LoadOp::create(b, isa<MemRefType>(type) ? pointer : type,
                                          b.offset(array, i64, b.index(index))));
  return values;
}

Value HostEmitter::call(StringRef name, ArrayRef<Value> rest, Type result) {
  SmallVector<Value> arguments = {rank};
  llvm::append_range(arguments, rest);
  auto types = llvm::to_vector(ValueRange(arguments).getTypes());
  return LLVM::CallOp::create(b, declare(name, types, result), arguments).getResult();
}

LLVM::LLVMFuncOp HostEmitter::declare(StringRef name, ArrayRef<Type> arguments, Type result) {
  auto known = symbols.lookup<LLVM::LLVMFuncOp>(name);
  return known ? known : addFunction(name, arguments, result);
}

LLVM::LLVMFuncOp HostEmitter::addFunction(const Twine &name, ArrayRef<Type> arguments,
                                          Type result) {
  OpBuilder detached(b.getContext());
  auto type = LLVM::LLVMFunctionType::get(result ? result : LLVM::LLVMVoidType::get(b.getContext()),
                                          arguments);
  auto function = LLVM::LLVMFuncOp::create(detached, b.getLoc(), number(name), type);
  symbols.insert(function);
  return function;
}

/// SymbolTable finds a free name by trying every number from zero, which is quadratic.
std::string HostEmitter::number(const Twine &name) {
  std::string text = name.str();
  return symbols.lookup(text) ? text + "_" + std::to_string(++lastNumber) : text;
}

Value HostEmitter::addGlobal(Type element, int64_t count, Attribute value) {
  LLVM::GlobalOp &global = globals[value];
  if (!global) {
    OpBuilder detached(b.getContext());
    global = LLVM::GlobalOp::create(detached, b.getLoc(), LLVM::LLVMArrayType::get(element, count),
                                    /*isConstant=*/true, LLVM::Linkage::Private,
                                    number("vmesh_data"), value, /*alignment=*/8);
    symbols.insert(global);
  }
  return LLVM::AddressOfOp::create(b, global);
}

Value HostEmitter::addConstant(DenseElementsAttr value) {
  if (value.empty())
    return LLVM::ZeroOp::create(b, pointer);
  return addGlobal(value.getElementType(), value.size(), value);
}

Value HostEmitter::addString(StringRef text) {
  return addGlobal(b.getI8Type(), std::ssize(text) + 1, b.getStringAttr(text.str() + '\0'));
}

Value HostEmitter::getSite() { return addString(describeLocation(b.getLoc()) + ": error: "); }

} // namespace vmesh
