//===- PlanMemory.cpp - Place every temporary buffer in one arena ---------===//
//
// Before: temporary buffers come from memref.alloc.
// After:  each is a view of the arena, which is the function's last argument. One that belongs to
//         a tile is a view of its thread's scratch memory.
//
// Buffers are placed in the order of their first uses, each in the smallest hole that fits. If that
// leaves much room unused, the largest or the longest-lived go first, each as low as it can.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/Kernel/IR/KernelOps.h"
#include "vmesh/Lowering/Memory/Lifetimes.h"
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
  explicit MemoryPlanner(Block &block) {
    // The second way takes quadratic time.
    constexpr size_t kMostSorted = 20000;
    Lifetimes lifetimes(block);
    buffers = std::move(lifetimes.temporaries);
    std::erase_if(buffers,
                  [](const Temporary &x) { return !x.buffer.getDefiningOp<memref::AllocOp>(); });
    offsets = placeInTime();
    int64_t enough = lifetimes.getPeakBytes() + lifetimes.getPeakBytes() / 50;
    for (double power : {0.0, 1.0}) {
      if (getSize() <= enough || buffers.size() > kMostSorted)
        break;
      if (Offsets sorted = placeLargestFirst(power); getSize(sorted) < getSize())
        offsets = std::move(sorted);
    }
  }

  bool empty() const { return buffers.empty(); }
  int64_t getSize() const { return getSize(offsets); }

  /// Replaces each buffer that has been placed by a view of `memory`, past its first `taken` bytes.
  void makeViews(Value memory, int64_t taken) {
    for (auto [temporary, offset] : llvm::zip_equal(buffers, offsets)) {
      auto alloc = temporary.buffer.getDefiningOp<memref::AllocOp>();
      Builder b(alloc.getLoc(), alloc);
      Value start = arith::ConstantIndexOp::create(b, taken + offset);
      alloc.replaceAllUsesWith(
          memref::ViewOp::create(b, alloc.getType(), memory, start, ValueRange()).getResult());
      alloc.erase();
    }
  }

private:
  using Temporary = Lifetimes::Temporary;
  using Offsets = std::vector<int64_t>;

  int64_t getSize(const Offsets &placed) const {
    int64_t size = 0;
    for (auto [temporary, offset] : llvm::zip_equal(buffers, placed))
      size = std::max(size, offset + temporary.bytes);
    return size;
  }

  Offsets placeInTime() const {
    // The step, whether the buffer ends there, and its number.
    std::vector<std::tuple<size_t, bool, size_t>> events;
    for (auto [index, temporary] : llvm::enumerate(buffers)) {
      events.emplace_back(temporary.first, false, index);
      events.emplace_back(temporary.last, true, index);
    }
    llvm::sort(events);
    Arena arena;
    Offsets placed(buffers.size());
    for (auto [step, isEnd, index] : events) {
      if (isEnd)
        arena.release(placed[index], buffers[index].bytes);
      else
        placed[index] = arena.take(buffers[index].bytes);
    }
    return placed;
  }

  /// By the size, times the lifetime to a `power`.
  Offsets placeLargestFirst(double power) const {
    std::vector<std::pair<double, size_t>> order;
    for (auto [index, x] : llvm::enumerate(buffers))
      order.emplace_back(-static_cast<double>(x.bytes) * std::pow(x.last - x.first + 1, power),
                         index);
    llvm::sort(order);
    Offsets placed(buffers.size());
    std::vector<size_t> byOffset;
    for (size_t index : llvm::make_second_range(order)) {
      const Temporary &own = buffers[index];
      int64_t &offset = placed[index];
      for (size_t other : byOffset) {
        if (placed[other] >= offset + own.bytes)
          break;
        if (buffers[other].first <= own.last && own.first <= buffers[other].last)
          offset = std::max(offset, placed[other] + buffers[other].bytes);
      }
      byOffset.insert(
          llvm::partition_point(byOffset, [&](size_t x) { return placed[x] <= offset; }), index);
    }
    return placed;
  }

  std::vector<Temporary> buffers;
  Offsets offsets;
};

void placeInScratch(kernel::TilesOp tiles) {
  MemoryPlanner planner(*tiles.getBody());
  if (planner.empty())
    return;
  auto b = Builder::atBlockBegin(tiles.getLoc(), tiles.getBody());
  planner.makeViews(kernel::ScratchOp::create(b, MemRefType::get(planner.getSize(), b.getI8Type())),
                    0);
}

struct PlanMemoryPass : impl::PlanMemoryPassBase<PlanMemoryPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      std::optional<kernel::EntryInfo> info = kernel::EntryInfo::readFrom(function);
      if (!info || function.isExternal())
        continue;
      function.walk(placeInScratch);
      MemoryPlanner planner(function.front());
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
