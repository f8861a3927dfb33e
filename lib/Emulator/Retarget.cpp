//===- Retarget.cpp - Turns a kernel for NVPTX into a function for the host ===//
//
// 1. Copy the kernel, with the functions and variables that it uses.
// 2. Give each shared variable an address that only the hooks understand.
// 3. Pass the address of every load, store and atomic through a hook.
// 4. Replace intrinsics and libdevice's functions.
// 5. Add an entry that unpacks the parameters.
//
// Nothing is optimised, so the accesses that are counted and checked are the ones in the image.
// Address spaces stay as they are: on the host they are all the same memory.
//
//===----------------------------------------------------------------------===//

#include "Retarget.h"

#include "Hooks.h"
#include "Intrinsics.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/PassInstrumentation.h"
#include "llvm/Transforms/Scalar/ScalarizeMaskedMemIntrin.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/LowerAtomic.h"

using namespace llvm;

namespace vmesh::emu {

/// The widest access that a device makes. A wider one is several.
static constexpr uint64_t kMaxAccessBytes = 16;

//===----------------------------------------------------------------------===//
// What a kernel uses
//===----------------------------------------------------------------------===//

using Constants = SetVector<const Constant *>;

/// The kernel, and every function, variable and other constant that it can reach.
static Constants findReachable(const Function &kernel) {
  Constants found;
  auto addOperands = [&](const User &user) {
    for (const Value *operand : user.operand_values())
      if (isa<Constant>(operand) && !isa<ConstantData>(operand))
        found.insert(cast<Constant>(operand));
  };
  found.insert(&kernel);
  for (size_t i = 0; i < found.size(); ++i) {
    addOperands(*found[i]);
    if (auto *function = dyn_cast<Function>(found[i]))
      for (const Instruction &instruction : instructions(*function))
        addOperands(instruction);
  }
  return found;
}

/// Lists the shared variables, and tells `place` the slot of each.
static std::vector<SharedVariable>
layOutShared(const Constants &reachable,
             function_ref<void(const GlobalVariable &, size_t slot)> place = nullptr) {
  std::vector<SharedVariable> slots = {{"dynamic", 0, kMaxAccessBytes}};
  for (const Constant *constant : reachable) {
    auto *variable = dyn_cast<GlobalVariable>(constant);
    if (!variable || variable->getAddressSpace() != kSharedAddressSpace)
      continue;
    const DataLayout &layout = variable->getDataLayout();
    Type *type = variable->getValueType();
    uint64_t bytes = layout.getTypeAllocSize(type);
    uint64_t alignment = variable->getAlign().value_or(layout.getPrefTypeAlign(type)).value();
    if (bytes > 0)
      slots.push_back({variable->getName().str(), bytes, alignment});
    else
      slots.front().alignment = std::max(slots.front().alignment, alignment);
    if (place)
      place(*variable, bytes > 0 ? slots.size() - 1 : 0);
  }
  return slots;
}

static std::vector<Span> layOutParameters(const Function &kernel) {
  const DataLayout &layout = kernel.getDataLayout();
  std::vector<Span> spans;
  for (const Argument &argument : kernel.args()) {
    Type *type = argument.hasByValAttr() ? argument.getParamByValType() : argument.getType();
    Align alignment = layout.getABITypeAlign(type);
    if (argument.hasByValAttr())
      alignment = std::max(alignment, argument.getParamAlign().valueOrOne());
    uint64_t end = spans.empty() ? 0 : spans.back().start + spans.back().bytes;
    spans.push_back({alignTo(end, alignment), layout.getTypeAllocSize(type)});
  }
  return spans;
}

/// An attribute such as "nvvm.maxntid"="256,1,1".
static std::optional<Dim3> getDims(const Function &kernel, StringRef attribute) {
  if (!kernel.hasFnAttribute(attribute))
    return std::nullopt;
  Dim3 dims = {1, 1, 1};
  StringRef text = kernel.getFnAttribute(attribute).getValueAsString();
  for (uint32_t &dim : dims) {
    text.consumeInteger(10, dim);
    text = text.ltrim(", ");
  }
  return dims;
}

/// The bytes of a local array, if `value` is one whose size is known.
static std::optional<uint64_t> getLocalBytes(const Value *value) {
  auto *local = dyn_cast<AllocaInst>(value);
  return local ? std::optional<uint64_t>(local->getAllocationSize(local->getDataLayout()))
               : std::nullopt;
}

Kernel describeKernel(const Function &function) {
  Constants reachable = findReachable(function);
  Kernel kernel{.name = function.getName().str(),
                .parameters = layOutParameters(function),
                .shared = layOutShared(reachable),
                .requiredBlock = getDims(function, "nvvm.reqntid")};
  if (!kernel.parameters.empty())
    kernel.parameterBytes = kernel.parameters.back().start + kernel.parameters.back().bytes;
  for (const SharedVariable &variable : kernel.shared)
    kernel.staticSharedBytes =
        alignTo(kernel.staticSharedBytes, variable.alignment) + variable.bytes;
  if (std::optional<Dim3> bound = getDims(function, "nvvm.maxntid"))
    kernel.maxThreads = std::min(kernel.maxThreads, getVolume(*bound));
  for (const Constant *constant : reachable)
    if (auto *callee = dyn_cast<Function>(constant))
      for (const Instruction &instruction : instructions(*callee))
        kernel.localBytes += getLocalBytes(&instruction).value_or(0);
  return kernel;
}

//===----------------------------------------------------------------------===//
// Instrumenting
//===----------------------------------------------------------------------===//

static void scalarizeMaskedAccesses(Function &function) {
  FunctionAnalysisManager analyses;
  analyses.registerPass([] { return PassInstrumentationAnalysis(); });
  analyses.registerPass([] { return TargetIRAnalysis(); });
  analyses.registerPass([] { return DominatorTreeAnalysis(); });
  ScalarizeMaskedMemIntrinPass().run(function, analyses);
}

/// Makes the instruction use the place that the hook gives for the address in `pointer`.
static void redirect(Use &pointer, Value *bytes, uint64_t alignment, Access kind) {
  IRBuilder<> b(cast<Instruction>(pointer.getUser()));
  Value *address = b.CreatePtrToInt(pointer, b.getInt64Ty());
  bytes = b.CreateZExt(bytes, b.getInt64Ty());
  Value *object = getUnderlyingObject(pointer);
  if (std::optional<uint64_t> size = getLocalBytes(object)) {
    Value *offset = b.CreateSub(address, b.CreatePtrToInt(object, b.getInt64Ty()));
    Value *end = b.CreateBinaryIntrinsic(Intrinsic::uadd_sat, offset, bytes);
    callHook(b, hooks::trapIf, b.CreateICmpUGT(end, b.getInt64(*size)), Trap::LocalBounds);
    return;
  }
  Value *place =
      callHook(b, hooks::access, address, bytes, std::min(alignment, kMaxAccessBytes), kind);
  pointer.set(b.CreateIntToPtr(place, pointer->getType()));
}

template <typename Op>
static void instrumentAccess(Op &op, Type *type, Access kind) {
  uint64_t bytes = op.getDataLayout().getTypeStoreSize(type);
  if (op.isAtomic())
    kind |= Access::Atomic;
  if (has(kind, Access::Read) && (op.isAtomic() || op.isVolatile()))
    kind |= Access::Polls;
  // The device's instruction is as wide as the stated alignment allows.
  redirect(op.getOperandUse(Op::getPointerOperandIndex()),
           ConstantInt::get(Type::getInt64Ty(op.getContext()), bytes),
           std::min(op.getAlign().value(), llvm::bit_floor(std::max<uint64_t>(bytes, 1))), kind);
  op.setAlignment(Align(1));
}

static void instrumentCopy(MemIntrinsic &op) {
  redirect(op.getRawDestUse(), op.getLength(), op.getDestAlign().valueOrOne().value(),
           Access::Write);
  op.setDestAlignment(Align(1));
  if (auto *copy = dyn_cast<MemTransferInst>(&op)) {
    redirect(copy->getRawSourceUse(), op.getLength(), copy->getSourceAlign().valueOrOne().value(),
             Access::Read);
    copy->setSourceAlignment(Align(1));
  }
}

/// The host would end the whole process with a signal.
static void guardDivision(Instruction &op) {
  IRBuilder<> b(&op);
  Value *divisor = op.getOperand(1);
  Value *isBad = b.CreateIsNull(divisor);
  if (op.getOpcode() == Instruction::SDiv || op.getOpcode() == Instruction::SRem) {
    Type *type = op.getType();
    Value *lowest = ConstantInt::get(type, APInt::getSignedMinValue(type->getScalarSizeInBits()));
    if (Value *negates = b.CreateICmpEQ(divisor, Constant::getAllOnesValue(type));
        negates != Constant::getNullValue(negates->getType()))
      isBad = b.CreateOr(isBad, b.CreateAnd(negates, b.CreateICmpEQ(op.getOperand(0), lowest)));
  }
  if (isBad != Constant::getNullValue(isBad->getType()))
    callHook(b, hooks::trapIf, isBad->getType()->isVectorTy() ? b.CreateOrReduce(isBad) : isBad,
             Trap::Division);
}

/// One thread runs at a time, so an atomic needs no help from the host.
static void instrument(Instruction &op) {
  if (auto *load = dyn_cast<LoadInst>(&op)) {
    instrumentAccess(*load, load->getType(), Access::Read);
    load->setAtomic(AtomicOrdering::NotAtomic);
  } else if (auto *store = dyn_cast<StoreInst>(&op)) {
    instrumentAccess(*store, store->getValueOperand()->getType(), Access::Write);
    store->setAtomic(AtomicOrdering::NotAtomic);
  } else if (auto *update = dyn_cast<AtomicRMWInst>(&op)) {
    instrumentAccess(*update, update->getType(), Access::Read | Access::Write);
    lowerAtomicRMWInst(update);
  } else if (auto *swap = dyn_cast<AtomicCmpXchgInst>(&op)) {
    instrumentAccess(*swap, swap->getNewValOperand()->getType(), Access::Read | Access::Write);
    lowerAtomicCmpXchgInst(swap);
  } else if (auto *copy = dyn_cast<MemIntrinsic>(&op)) {
    instrumentCopy(*copy);
  } else if (op.isIntDivRem()) {
    guardDivision(op);
  } else if (isa<FenceInst>(op)) {
    op.eraseFromParent();
  } else if (isa<UnreachableInst>(op)) {
    IRBuilder<> b(&op);
    callHook(b, hooks::trapIf, 1, Trap::Unreachable);
  }
}

static void instrument(Function &function) {
  function.setCallingConv(CallingConv::C);
  function.setLinkage(GlobalValue::InternalLinkage);
  function.setComdat(nullptr);
  function.setAttributes(function.getAttributes().removeFnAttributes(function.getContext()));
  scalarizeMaskedAccesses(function);
  for (Instruction *op : to_vector(make_pointer_range(instructions(function)))) {
    if (auto *call = dyn_cast<CallInst>(op))
      call->setCallingConv(CallingConv::C);
    instrument(*op);
  }
}

//===----------------------------------------------------------------------===//
// The module
//===----------------------------------------------------------------------===//

static void addEntry(Function &kernel, ArrayRef<Span> parameters, const std::string &symbol) {
  IRBuilder<> b(kernel.getContext());
  Function *entry = Function::Create(FunctionType::get(b.getVoidTy(), {b.getPtrTy()}, false),
                                     GlobalValue::ExternalLinkage, symbol, kernel.getParent());
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", entry));
  SmallVector<Value *> operands;
  for (auto [argument, span] : zip_equal(kernel.args(), parameters)) {
    Value *place = b.CreatePtrAdd(entry->getArg(0), b.getInt64(span.start));
    operands.push_back(argument.hasByValAttr()
                           ? b.CreateAddrSpaceCast(place, argument.getType())
                           : b.CreateAlignedLoad(argument.getType(), place, Align(1)));
  }
  b.CreateCall(&kernel, operands)->setAttributes(kernel.getAttributes());
  b.CreateRetVoid();
}

std::unique_ptr<Module> retarget(const Function &kernel, const std::string &symbol) {
  Constants reachable = findReachable(kernel);
  ValueToValueMapTy copies;
  std::unique_ptr<Module> module =
      CloneModule(*kernel.getParent(), copies,
                  [&](const GlobalValue *value) { return reachable.count(value); });
  StripDebugInfo(*module);

  SmallVector<std::pair<GlobalVariable *, size_t>> placed;
  std::vector<SharedVariable> slots =
      layOutShared(reachable, [&](const GlobalVariable &variable, size_t slot) {
        placed.emplace_back(cast<GlobalVariable>(copies[&variable]), slot);
      });
  for (auto [variable, slot] : placed) {
    uint64_t address = SharedVariable::getSlotAddress(slot) + slots[slot].alignment;
    variable->replaceAllUsesWith(ConstantExpr::getIntToPtr(
        ConstantInt::get(Type::getInt64Ty(module->getContext()), address), variable->getType()));
    variable->eraseFromParent();
  }
  for (GlobalVariable &constant : make_early_inc_range(module->globals())) {
    if (constant.isDeclaration()) {
      constant.eraseFromParent();
      continue;
    }
    constant.setName(symbol + ".constant");
    constant.setLinkage(GlobalValue::ExternalLinkage);
    constant.setVisibility(GlobalValue::DefaultVisibility);
    constant.setComdat(nullptr);
  }

  for (Function &function : *module)
    if (!function.isDeclaration())
      instrument(function);
  replaceCallees(*module);
  addEntry(*cast<Function>(copies[&kernel]), layOutParameters(kernel), symbol);
  return module;
}

} // namespace vmesh::emu
