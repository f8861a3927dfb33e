//===- Intrinsics.cpp - The host's code for what a kernel calls -----------===//

#include "Intrinsics.h"

#include "DeviceMath.h"
#include "Hooks.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace vmesh::emu {

/// Emits what stands in for a call, and gives its value. `site` numbers the calls, from 1.
using Rule = std::function<Value *(IRBuilder<> &b, CallInst &call, uint32_t site)>;

static Rule findRegisterRule(StringRef name) {
  auto [stem, axis] = name.split('.');
  auto first = StringSwitch<std::optional<Register>>(stem)
                   .Case("tid", Register::Thread)
                   .Case("ntid", Register::BlockSize)
                   .Case("ctaid", Register::Block)
                   .Case("nctaid", Register::GridSize)
                   .Case("laneid", Register::Lane)
                   .Case("warpid", Register::Warp)
                   .Case("warpsize", Register::WarpSize)
                   .Case("dynamic_smem_size", Register::DynamicSharedBytes)
                   .Default(std::nullopt);
  if (!first || axis == "w")
    return nullptr;
  uint32_t number = static_cast<uint32_t>(*first) + (axis.empty() ? 0 : axis.front() - 'x');
  return [=](IRBuilder<> &b, CallInst &, uint32_t) {
    return callHook(b, hooks::readRegister, number);
  };
}

static Rule findBarrierRule(StringRef name) {
  if (!name.consume_back(".all"))
    return nullptr;
  bool isAligned = name.consume_back(".aligned");
  auto op = StringSwitch<std::optional<BarrierOp>>(name)
                .Case("sync", BarrierOp::Sync)
                .Case("red.popc", BarrierOp::Count)
                .Case("red.and", BarrierOp::And)
                .Case("red.or", BarrierOp::Or)
                .Default(std::nullopt);
  if (!op)
    return nullptr;
  return [=](IRBuilder<> &b, CallInst &call, uint32_t site) {
    // Threads may reach a barrier that is not aligned by different instructions.
    Value *place = isAligned ? b.getInt32(site) : b.CreateNot(call.getArgOperand(0));
    Value *predicate = *op == BarrierOp::Sync ? b.getFalse() : call.getArgOperand(1);
    return callHook(b, hooks::barrier, *op, place, predicate);
  };
}

static Rule makeShuffleRule(WarpOp op) {
  return [=](IRBuilder<> &b, CallInst &call, uint32_t) -> Value * {
    Value *operand = call.getArgOperand(1);
    Value *result = callHook(b, hooks::exchange, op, call.getArgOperand(0),
                             b.CreateBitCast(operand, b.getInt32Ty()), call.getArgOperand(2),
                             call.getArgOperand(3));
    Value *value = b.CreateBitCast(b.CreateTrunc(result, b.getInt32Ty()), operand->getType());
    if (!call.getType()->isStructTy())
      return value;
    Value *pair = b.CreateInsertValue(PoisonValue::get(call.getType()), value, 0);
    return b.CreateInsertValue(pair, b.CreateIsNotNull(b.CreateLShr(result, 32)), 1);
  };
}

static Rule findWarpRule(StringRef name) {
  auto op = StringSwitch<std::optional<WarpOp>>(name)
                .Case("bar.warp.sync", WarpOp::Sync)
                .StartsWith("shfl.sync.idx.", WarpOp::Index)
                .StartsWith("shfl.sync.up.", WarpOp::Up)
                .StartsWith("shfl.sync.down.", WarpOp::Down)
                .StartsWith("shfl.sync.bfly.", WarpOp::Butterfly)
                .Case("vote.all.sync", WarpOp::All)
                .Case("vote.any.sync", WarpOp::Any)
                .Case("vote.uni.sync", WarpOp::Uniform)
                .Case("vote.ballot.sync", WarpOp::Ballot)
                .Case("match.any.sync.i32", WarpOp::Match)
                .Case("redux.sync.add", WarpOp::Add)
                .Case("redux.sync.min", WarpOp::Min)
                .Case("redux.sync.max", WarpOp::Max)
                .Case("redux.sync.umin", WarpOp::UMin)
                .Case("redux.sync.umax", WarpOp::UMax)
                .Case("redux.sync.and", WarpOp::And)
                .Case("redux.sync.or", WarpOp::Or)
                .Case("redux.sync.xor", WarpOp::Xor)
                .Default(std::nullopt);
  if (!op)
    return nullptr;
  if (name.starts_with("shfl."))
    return makeShuffleRule(*op);
  bool isMaskLast = name.starts_with("redux.");
  return [=](IRBuilder<> &b, CallInst &call, uint32_t) {
    Value *value = *op == WarpOp::Sync ? b.getFalse() : call.getArgOperand(!isMaskLast);
    return callHook(b, hooks::exchange, *op, call.getArgOperand(isMaskLast), value, 0, 0);
  };
}

static Value *emitTrap(IRBuilder<> &b, CallInst &, uint32_t) {
  return callHook(b, hooks::trapIf, 1, Trap::Explicit);
}

/// A device always fuses the two steps, and the host only if it has the instruction.
static Value *emitFma(IRBuilder<> &b, CallInst &call, uint32_t) {
  return b.CreateFMA(call.getArgOperand(0), call.getArgOperand(1), call.getArgOperand(2));
}

static Rule findRule(StringRef name) {
  if (void *function = findDeviceMath(name))
    return [=](IRBuilder<> &b, CallInst &call, uint32_t) {
      Value *address = b.getInt64(reinterpret_cast<uint64_t>(function));
      return b.CreateCall(call.getFunctionType(), b.CreateIntToPtr(address, b.getPtrTy()),
                          SmallVector<Value *>(call.args()));
    };
  if (name == "llvm.trap" || name == "llvm.debugtrap" || name == "__assertfail")
    return emitTrap;
  if (name.starts_with("llvm.fmuladd."))
    return emitFma;
  if (!name.consume_front("llvm.nvvm."))
    return nullptr;
  // One thread runs at a time, so memory is always in order.
  if (name.starts_with("membar.") || name == "nanosleep")
    return [](IRBuilder<> &, CallInst &, uint32_t) -> Value * { return nullptr; };
  if (name.consume_front("read.ptx.sreg."))
    return findRegisterRule(name);
  if (name.consume_front("barrier.cta."))
    return findBarrierRule(name);
  return findWarpRule(name);
}

Fault checkCallees(const Module &module) {
  for (const Function &function : module) {
    bool isPortable =
        function.getIntrinsicID() != Intrinsic::not_intrinsic && !function.isTargetIntrinsic();
    if (function.isDeclaration() && !function.use_empty() && !isPortable &&
        !findRule(function.getName()))
      return fail(CUDA_ERROR_NOT_SUPPORTED, "the emulator has no stand-in for '{0}'",
                  function.getName());
    for (const Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallBase>(&instruction); call && !call->getCalledFunction())
        return fail(CUDA_ERROR_NOT_SUPPORTED,
                    "the emulator cannot run the inline PTX or the indirect call in '{0}'",
                    function.getName());
  }
  return {};
}

void replaceCallees(Module &module) {
  uint32_t site = 0;
  for (Function &function : module) {
    Rule rule = function.isDeclaration() ? findRule(function.getName()) : nullptr;
    if (!rule)
      continue;
    for (User *user : make_early_inc_range(function.users())) {
      auto *call = dyn_cast<CallInst>(user);
      if (!call)
        continue;
      IRBuilder<> b(call);
      Value *value = rule(b, *call, ++site);
      if (!call->use_empty())
        call->replaceAllUsesWith(
            value->getType() == call->getType() ? value : b.CreateTrunc(value, call->getType()));
      call->eraseFromParent();
    }
  }
}

} // namespace vmesh::emu
