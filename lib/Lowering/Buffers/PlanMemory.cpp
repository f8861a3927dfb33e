//===- PlanMemory.cpp - Place every temporary buffer in one arena ---------===//
//
// Before: temporary buffers come from memref.alloc.
// After:  each is a view of the arena, which is the function's last argument. One that belongs to
//         a tile is a view of its thread's scratch memory.
//
// A buffer lives from its first use to its last, and through the whole of any loop that uses it but
// does not define it. Buffers are placed in that order, each in the smallest hole that fits.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Base/Buffer.h"
#include "vmesh/Dialect/Kernel/IR/KernelOps.h"
#include "vmesh/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <map>

namespace vmesh {

#define GEN_PASS_DEF_PLANMEMORYPASS
#include "vmesh/Passes.h.inc"

namespace {

class Arena {
public:
  int64_t getSize() const { return size; }

  int64_t take(int64_t bytes) {
    auto best = holes.end();
    for (auto hole = holes.begin(); hole != holes.end(); ++hole)
      if (hole->second >= bytes && (best == holes.end() || hole->second < best->second))
        best = hole;
    // With no hole that fits, one at the very end still saves growing by that much.
    if (best == holes.end() && !holes.empty() &&
        holes.rbegin()->first + holes.rbegin()->second == size)
      --best;
    if (best == holes.end())
      return std::exchange(size, size + bytes);
    auto [offset, room] = *best;
    holes.erase(best);
    if (room > bytes)
      holes[offset + bytes] = room - bytes;
    size = std::max(size, offset + bytes);
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    if (auto next = holes.find(offset + bytes); next != holes.end()) {
      bytes += next->second;
      holes.erase(next);
    }
    auto previous = std::make_reverse_iterator(holes.lower_bound(offset));
    if (previous != holes.rend() && previous->first + previous->second == offset)
      previous->second += bytes;
    else
      holes[offset] = bytes;
  }

private:
  /// The size of each, by offset.
  std::map<int64_t, int64_t> holes;
  int64_t size = 0;
};

class MemoryPlanner {
public:
  void place(Block &block) {
    llvm::MapVector<Operation *, SmallVector<memref::AllocOp>> born, dying;
    for (auto alloc : block.getOps<memref::AllocOp>()) {
      auto users = llvm::map_to_vector(
          alloc->getUsers(), [&](Operation *user) { return block.findAncestorOpInBlock(*user); });
      if (users.empty())
        users.push_back(alloc);
      auto [first, last] = std::ranges::minmax(
          users, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
      born[first].push_back(alloc);
      dying[last].push_back(alloc);
    }
    for (Operation &op : block) {
      for (memref::AllocOp alloc : born.lookup(&op))
        offsets[alloc] = arena.take(getBytes(alloc));
      if (auto tiles = dyn_cast<kernel::TilesOp>(op))
        placeInScratch(tiles);
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          place(inner);
      for (memref::AllocOp alloc : dying.lookup(&op))
        arena.release(offsets[alloc], getBytes(alloc));
    }
  }

  int64_t getSize() const { return arena.getSize(); }

  /// Replaces each buffer that has been placed by a view of `memory`, past its first `taken` bytes.
  void makeViews(Value memory, int64_t taken) {
    for (auto [alloc, offset] : offsets) {
      Builder b(alloc.getLoc(), alloc);
      Value start = arith::ConstantIndexOp::create(b, taken + offset);
      alloc.replaceAllUsesWith(
          memref::ViewOp::create(b, alloc.getType(), memory, start, ValueRange()).getResult());
      alloc.erase();
    }
  }

private:
  static void placeInScratch(kernel::TilesOp tiles) {
    MemoryPlanner planner;
    planner.place(*tiles.getBody());
    if (planner.offsets.empty())
      return;
    auto b = Builder::atBlockBegin(tiles.getLoc(), tiles.getBody());
    planner.makeViews(
        kernel::ScratchOp::create(b, MemRefType::get(planner.getSize(), b.getI8Type())), 0);
  }

  static int64_t getBytes(memref::AllocOp alloc) {
    MemRefType type = alloc.getType();
    return llvm::alignTo(
        std::max<int64_t>(1, type.getNumElements() * type.getElementTypeBitWidth() / 8),
        Buffer::kAlignment);
  }

  Arena arena;
  llvm::MapVector<memref::AllocOp, int64_t> offsets;
};

struct PlanMemoryPass : impl::PlanMemoryPassBase<PlanMemoryPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      std::optional<kernel::EntryInfo> info = kernel::EntryInfo::readFrom(function);
      if (!info || function.isExternal())
        continue;
      MemoryPlanner planner;
      planner.place(function.front());
      // One with more arguments than its type has an arena already, which grows.
      Builder b(function.getLoc(), &getContext());
      bool hasArena =
          function.getNumArguments() > info->type.getNumInputs() + info->type.getNumResults();
      int64_t taken = hasArena ? info->arenaBytes : 0;
      info->arenaBytes = taken + planner.getSize();
      info->writeTo(function);

      auto type = MemRefType::get(info->arenaBytes, b.getI8Type());
      Value arena = hasArena ? function.getArguments().back()
                             : function.front().addArgument(type, b.getLoc());
      arena.setType(type);
      function.setType(b.getFunctionType(function.front().getArgumentTypes(), {}));
      planner.makeViews(arena, taken);
    }
  }
};

} // namespace
} // namespace vmesh
