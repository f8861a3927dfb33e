//===- TileKernels.cpp - Run a sequence of kernels one tile at a time -----===//
//
// Before: each kernel runs whole, so a large buffer leaves the cache before the next reads it.
// After:  such kernels are in a kernel.tiles. A buffer that only they use is one tile large.
//
// 1. Start from a kernel that uses a large buffer.
// 2. For a number of tiles, take the kernels after it for as long as all agree on how to slice
//    each buffer that any of them writes.
// 3. Choose the number that keeps the most in the cache, and of those the least.
// 4. Move the kernels into the tiles.
//
// A tile sums in the same order as the whole kernel, so results do not depend on the threads.
//
//===----------------------------------------------------------------------===//

#include "Tileable.h"
#include "vmesh/Base/Buffer.h"
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace vmesh {

#define GEN_PASS_DEF_TILEKERNELSPASS
#include "vmesh/Passes.h.inc"

namespace cpu {
namespace {

/// What a second-level cache cannot hold, and what it holds with room to spare.
constexpr int64_t kLargeBytes = 2 << 20, kCachedBytes = 512 << 10;
/// With fewer tiles some threads would idle. Smaller ones cost more to start than they save.
constexpr int64_t kFewestTiles = 16, kLeastTileBytes = 16 << 10;
constexpr size_t kMostKernels = 16;

using Kernels = ArrayRef<std::unique_ptr<Tileable>>;

struct Group {
  Kernels kernels;
  int64_t count = 0;
  /// The buffers that no kernel outside the group uses.
  SmallVector<Value> locals;
  /// The size of the buffers that two kernels share: the sum, and the greatest.
  int64_t sharedBytes = 0, largestBytes = 0;

  bool fitsCache() const { return largestBytes / count <= kCachedBytes; }
};

} // namespace

static int64_t getBytes(Value buffer) {
  return getNumElements(buffer) * getElementType(buffer).getIntOrFloatBitWidth() / 8;
}

static bool uses(const Tileable &kernel, Value buffer) {
  return isa<MemRefType>(buffer.getType()) &&
         llvm::is_contained(kernel.getOp()->getOperands(), buffer);
}

/// Whether a tile of `later` would find the buffer where a tile of `earlier` has left it.
static bool share(const Tileable &earlier, const Tileable &later, Value buffer, int64_t count) {
  return uses(earlier, buffer) && uses(later, buffer) && earlier.slices(buffer, count) &&
         later.slices(buffer, count);
}

/// The most kernels that can share `count` tiles, up to the last that gains by it.
static Kernels takeKernels(Kernels candidates, int64_t count) {
  size_t taken = 0;
  for (auto [position, next] : llvm::enumerate(candidates)) {
    if (!llvm::binary_search(next->getCounts(), count))
      break;
    for (const auto &earlier : candidates.take_front(position)) {
      for (Value buffer : next->getOp()->getOperands()) {
        if (!uses(*earlier, buffer) || !(earlier->writes(buffer) || next->writes(buffer)))
          continue;
        if (!share(*earlier, *next, buffer, count))
          return candidates.take_front(taken);
      }
    }
    auto gains = [&](Value buffer) {
      return llvm::any_of(candidates.take_front(position), [&](const auto &earlier) {
        return share(*earlier, *next, buffer, count) && getBytes(buffer) >= kLargeBytes;
      });
    };
    if (llvm::any_of(next->getOp()->getOperands(), gains))
      taken = position + 1;
  }
  return candidates.take_front(taken);
}

static Group makeGroup(Kernels candidates, int64_t count) {
  Group group{takeKernels(candidates, count), count, {}};
  auto isInGroup = [&](Operation *op) {
    return llvm::any_of(group.kernels, [&](const auto &kernel) { return kernel->getOp() == op; });
  };
  llvm::SmallSetVector<Value, 8> shared;
  for (auto [position, kernel] : llvm::enumerate(group.kernels))
    for (const auto &later : group.kernels.drop_front(position + 1))
      for (Value buffer : kernel->getOp()->getOperands())
        if (share(*kernel, *later, buffer, count))
          shared.insert(buffer);
  int64_t room = kernel::kMostTileBytes;
  for (Value buffer : shared) {
    group.sharedBytes += getBytes(buffer);
    group.largestBytes = std::max(group.largestBytes, getBytes(buffer));
    auto bytes = static_cast<int64_t>(llvm::alignTo(getBytes(buffer) / count, Buffer::kAlignment));
    auto alloc = buffer.getDefiningOp<memref::AllocOp>();
    bool isWritten = llvm::any_of(group.kernels, [&](const auto &k) { return k->writes(buffer); });
    if (alloc && isWritten && bytes <= room && llvm::all_of(buffer.getUsers(), isInGroup) &&
        alloc->getBlock() == group.kernels.front()->getOp()->getBlock()) {
      group.locals.push_back(buffer);
      room -= bytes;
    }
  }
  return group;
}

/// In tiles, all the temporaries that are left are live at once. Whether those are more than any
/// one of the kernels had.
static bool needsMoreRoom(const Group &group) {
  llvm::SmallSetVector<Value, 8> temporaries;
  for (const auto &kernel : group.kernels)
    for (Value operand : kernel->getOp()->getOperands())
      if (operand.getDefiningOp<memref::AllocOp>())
        temporaries.insert(operand);
  int64_t together = 0;
  for (Value buffer : temporaries)
    together += llvm::is_contained(group.locals, buffer) ? 0 : getBytes(buffer);
  return llvm::all_of(group.kernels, [&](const auto &kernel) {
    Operation *op = kernel->getOp();
    int64_t live = 0;
    for (Value buffer : temporaries) {
      auto isUsed = [&](bool before) {
        return llvm::any_of(buffer.getUsers(), [&](Operation *user) {
          user = op->getBlock()->findAncestorOpInBlock(*user);
          return !user || user == op || user->isBeforeInBlock(op) == before;
        });
      };
      live += isUsed(true) && isUsed(false) ? getBytes(buffer) : 0;
    }
    return together > live;
  });
}

static Group chooseGroup(Kernels candidates) {
  const Tileable &first = *candidates.front();
  bool isTight = first.getOp()->getParentOfType<func::FuncOp>()->hasAttr(kernel::kTightAttr);
  Group best;
  if (llvm::none_of(first.getOp()->getOperands(), [&](Value buffer) {
        return isa<MemRefType>(buffer.getType()) && getBytes(buffer) >= kLargeBytes;
      }))
    return best;
  for (int64_t count : first.getCounts()) {
    if (count < kFewestTiles)
      continue;
    Group group = makeGroup(candidates, count);
    while (isTight && !group.kernels.empty() && needsMoreRoom(group))
      group = makeGroup(group.kernels.drop_back(), count);
    int64_t tileBytes = group.largestBytes / count;
    if (tileBytes >= kLeastTileBytes && tileBytes <= kernel::kMostTileBytes &&
        (group.sharedBytes > best.sharedBytes ||
         (group.sharedBytes == best.sharedBytes && !best.fitsCache())))
      best = group;
  }
  return best;
}

static void makeTiles(const Group &group) {
  llvm::SmallSetVector<Value, 8> inputs;
  for (const auto &kernel : group.kernels)
    for (Value operand : kernel->getOp()->getOperands())
      if (!llvm::is_contained(group.locals, operand))
        inputs.insert(operand);
  Operation *last = group.kernels.back()->getOp();
  CodeBuilder b(last->getLoc(), last);
  auto tiles = kernel::TilesOp::create(b, inputs.getArrayRef(), group.count);
  Block *body = b.createBlock(&tiles.getRegion());
  Value tile = body->addArgument(b.getI64Type(), b.getLoc());
  IRMapping operands;
  for (Value input : inputs)
    operands.map(input, body->addArgument(input.getType(), input.getLoc()));
  for (Value local : group.locals) {
    auto type = MemRefType::get(getNumElements(local) / group.count, getElementType(local));
    operands.map(local, memref::AllocOp::create(b, type));
  }
  for (const auto &kernel : group.kernels) {
    b.setLoc(kernel->getOp()->getLoc());
    kernel->emitTile(b, tile, group.count, operands, group.locals);
    kernel->getOp()->erase();
  }
  for (Value local : group.locals)
    local.getDefiningOp()->erase();
}

static void tileSequence(Kernels sequence) {
  while (sequence.size() > 1) {
    Group group = chooseGroup(sequence.take_front(kMostKernels));
    if (!group.kernels.empty())
      makeTiles(group);
    sequence = sequence.drop_front(std::max<size_t>(group.kernels.size(), 1));
  }
}

static void tileBlock(Block &block) {
  SmallVector<std::unique_ptr<Tileable>> sequence;
  for (Operation &op : block) {
    // A view would give one buffer two names.
    bool mayAlias = llvm::any_of(op.getOperands(), [](Value operand) {
      return isa_and_nonnull<memref::ViewOp, kernel::ViewOp>(operand.getDefiningOp());
    });
    if (std::unique_ptr<Tileable> kernel = mayAlias ? nullptr : Tileable::match(&op)) {
      sequence.push_back(std::move(kernel));
    } else if (op.getNumOperands() > 0 || op.getNumResults() == 0 ||
               !(isa<memref::AllocOp>(op) || isPure(&op))) {
      tileSequence(sequence);
      sequence.clear();
      if (!op.hasTrait<OpTrait::IsIsolatedFromAbove>())
        for (Region &region : op.getRegions())
          llvm::for_each(region, tileBlock);
    }
  }
}

} // namespace cpu

namespace {

struct TileKernelsPass : impl::TileKernelsPassBase<TileKernelsPass> {
  void runOnOperation() override {
    kernel::ContractOp::replaceMatmuls(getOperation());
    for (Operation &function : getOperation().getOps())
      if (isa<func::FuncOp>(function) && kernel::EntryInfo::readFrom(&function))
        for (Region &region : function.getRegions())
          llvm::for_each(region, cpu::tileBlock);
  }
};

} // namespace
} // namespace vmesh
