//===- Hooks.h - What a retargeted kernel calls in place of the hardware --===//
//
// Retarget.cpp and Intrinsics.cpp emit the calls, and Grid.cpp answers them. A hook that finds a
// fault does not return.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "llvm/IR/IRBuilder.h"

#include <cstdint>

namespace vmesh::emu {

enum class Access : uint32_t {
  Read = 1,
  Write = 2,
  Atomic = 4,
  /// A volatile or atomic read, with which a thread may be waiting for another.
  Polls = 8,
  LLVM_MARK_AS_BITMASK_ENUM(Polls)
};
LLVM_ENABLE_BITMASK_ENUMS_IN_NAMESPACE();

constexpr bool has(Access set, Access bit) { return (set & bit) == bit; }

/// The first four have an x, a y and a z, in that order.
enum class Register : uint32_t {
  Thread = 0,
  BlockSize = 3,
  Block = 6,
  GridSize = 9,
  Lane = 12,
  Warp,
  WarpSize,
  DynamicSharedBytes
};

enum class BarrierOp : uint32_t { Sync, Count, And, Or };

enum class WarpOp : uint32_t {
  Sync,
  // Shuffles.
  Index,
  Up,
  Down,
  Butterfly,
  // Votes.
  All,
  Any,
  Uniform,
  Ballot,
  Match,
  // Reductions.
  Add,
  Min,
  Max,
  UMin,
  UMax,
  And,
  Or,
  Xor
};

enum class Trap : uint32_t { Explicit, Unreachable, Division, LocalBounds };

namespace hooks {

/// Checks and counts an access, and gives the place of its bytes on the host.
uint64_t access(uint64_t address, uint64_t bytes, uint32_t alignment, Access kind);
uint32_t readRegister(Register which);
/// All the threads must wait at one `site`.
uint32_t barrier(BarrierOp op, uint32_t site, uint32_t predicate);
/// `lane` and `clamp` are a shuffle's operands b and c. Bit 32 of its result says whether the
/// source lane was in range.
uint64_t exchange(WarpOp op, uint32_t mask, uint32_t value, uint32_t lane, uint32_t clamp);
void trapIf(uint32_t condition, Trap reason);

} // namespace hooks

/// Emits a call of a hook. An operand is a number that is known now, or an integer value.
template <typename Returned, typename... Parameters, typename... Operands>
llvm::Value *callHook(llvm::IRBuilder<> &b, Returned (*hook)(Parameters...), Operands... operands) {
  auto convert = [&](auto operand, llvm::Type *type) -> llvm::Value * {
    if constexpr (std::is_pointer_v<decltype(operand)>)
      return b.CreateZExtOrTrunc(operand, type);
    else
      return llvm::ConstantInt::get(type, static_cast<uint64_t>(operand));
  };
  llvm::Type *returned = b.getVoidTy();
  if constexpr (!std::is_void_v<Returned>)
    returned = b.getIntNTy(8 * sizeof(Returned));
  auto *type = llvm::FunctionType::get(returned, {b.getIntNTy(8 * sizeof(Parameters))...}, false);
  llvm::Value *callee =
      b.CreateIntToPtr(b.getInt64(reinterpret_cast<uint64_t>(hook)), b.getPtrTy());
  return b.CreateCall(type, callee, {convert(operands, b.getIntNTy(8 * sizeof(Parameters)))...});
}

} // namespace vmesh::emu
