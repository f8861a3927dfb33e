//===- Tileable.cpp - A kernel that can run one part at a time ------------===//

#include "Tileable.h"

#include "vmesh/Codegen/LoopNest.h"
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

namespace vmesh::cpu {

bool Tileable::writes(Value buffer) const {
  return llvm::any_of(accesses, [&](const Access &a) { return a.isWrite && a.buffer == buffer; });
}

/// A kernel stays within its buffers. So if the leading loops step through all of one in row-major
/// order, what the other loops add is less than the last of those steps.
bool Tileable::slices(Value buffer, int64_t count) const {
  size_t last = getCut(count).loop;
  return llvm::all_of(accesses, [&](const Access &access) {
    int64_t span = getNumElements(buffer);
    for (size_t loop = 0; access.buffer == buffer && loop <= last; span /= sizes[loop++])
      if (span % sizes[loop] != 0 || access.strides[loop] != span / sizes[loop])
        return false;
    return true;
  });
}

void Tileable::findCounts(function_ref<bool(Cut)> isWorthwhile) {
  constexpr int64_t kMostTiles = 1 << 16;
  int64_t outer = 1;
  for (size_t loop = 0; loop < sizes.size() && outer < kMostTiles; outer *= sizes[loop++])
    for (int64_t parts = 2; parts <= sizes[loop] && outer * parts <= kMostTiles; ++parts)
      if (sizes[loop] % parts == 0 && isWorthwhile({loop, sizes[loop] / parts}))
        counts.push_back(outer * parts);
}

Tileable::Cut Tileable::getCut(int64_t count) const {
  size_t loop = 0;
  while (count > sizes[loop])
    count /= sizes[loop++];
  return {loop, sizes[loop] / count};
}

SmallVector<Value> Tileable::getStarts(CodeBuilder &b, Value tile, Cut cut) const {
  SmallVector<int64_t> grid(ArrayRef(sizes).take_front(cut.loop + 1));
  grid.back() /= cut.run;
  SmallVector<Value> starts = scalar::delinearize(b, tile, grid);
  starts.back() = b.mul(starts.back(), cut.run);
  return starts;
}

namespace {

class TileableLoops final : public Tileable {
public:
  explicit TileableLoops(kernel::LoopsOp op)
      : Tileable(op, op.getSizes().take_front(op.getParallel())) {
    LoopDependence dependence(op);
    auto loops = op.getBody()->getArguments().take_front(op.getParallel());
    auto note = [&](Value buffer, Value position, bool isWrite) {
      accesses.push_back({getOuterValue(buffer), {}, isWrite});
      for (Value loop : loops)
        accesses.back().strides.push_back(dependence.getStride(position, loop));
    };
    op.walk([&](kernel::LoadOp load) { note(load.getBuffer(), load.getPosition(), false); });
    op.walk([&](kernel::StoreOp store) { note(store.getBuffer(), store.getPosition(), true); });
    // Every tile would repeat a reduction that stands outside the loop that is cut.
    findCounts([&](Cut cut) {
      return llvm::all_of(op.getOps<kernel::ReductionOpInterface>(), [&](Operation *reduce) {
        return dependence.dependsOn(reduce->getResult(0), loops[cut.loop]);
      });
    });
  }

  void emitTile(CodeBuilder &b, Value tile, int64_t count, const IRMapping &operands,
                ArrayRef<Value> slices) const override {
    auto whole = cast<kernel::LoopsOp>(getOp());
    Cut cut = getCut(count);
    size_t gone = cut.loop + (cut.run == 1);
    SmallVector<int64_t> sizes(whole.getSizes());
    sizes[cut.loop] = cut.run;
    SmallVector<Value> inputs =
        llvm::map_to_vector(whole.getInputs(), [&](Value input) { return operands.lookup(input); });
    inputs.push_back(tile);
    auto part = kernel::LoopsOp::create(b, inputs, ArrayRef(sizes).drop_front(gone),
                                        whole.getParallel() - static_cast<int64_t>(gone));

    OpBuilder::InsertionGuard guard(b);
    b.createBlock(&part.getRegion());
    Block &body = *part.getBody();
    IRMapping mapping;
    for (BlockArgument old : whole.getBody()->getArguments().drop_front(gone)) {
      Type type = old.getArgNumber() < sizes.size() ? old.getType()
                                                    : operands.lookup(getOuterValue(old)).getType();
      mapping.map(old, body.addArgument(type, old.getLoc()));
    }
    Value number = body.addArgument(tile.getType(), b.getLoc());
    for (auto [old, start] : llvm::zip(whole.getBody()->getArguments(), getStarts(b, number, cut)))
      mapping.map(old, mapping.contains(old) ? b.add(start, mapping.lookup(old)) : start);

    DenseMap<Value, Value> sliceStarts;
    for (BlockArgument old : whole.getBody()->getArguments().drop_front(sizes.size()))
      if (Value slice = mapping.lookup(old); llvm::is_contained(slices, getOuterValue(old)))
        sliceStarts[slice] = b.mul(number, getNumElements(slice));
    for (Operation &op : *whole.getBody())
      b.clone(op, mapping);
    auto rebase = [&](auto access) {
      b.setInsertionPoint(access);
      if (Value start = sliceStarts.lookup(access.getBuffer()))
        access.getPositionMutable().assign(b.sub(access.getPosition(), start));
    };
    part.walk([&](kernel::LoadOp load) { rebase(load); });
    part.walk([&](kernel::StoreOp store) { rebase(store); });
  }
};

class TileableContraction final : public Tileable {
public:
  explicit TileableContraction(kernel::ContractOp op) : Tileable(op, getLeadingSizes(op)) {
    ArrayRef<int64_t> leading = getLeadingSizes(op);
    for (auto [buffer, layout] :
         llvm::zip_equal(op->getOperands(), kernel::toLayouts(op.getLayouts())))
      accesses.push_back(
          {buffer, {layout.strides.begin(), layout.strides.end()}, buffer == op.getOut()});
    // Every tile of rows packs the right operand again.
    constexpr int64_t kFewestRows = 192;
    findCounts([&](Cut cut) {
      return static_cast<int64_t>(cut.loop) < op.getCounts()[0] ||
             cut.run * countElements(leading.drop_front(cut.loop + 1)) >= kFewestRows;
    });
  }

  void emitTile(CodeBuilder &b, Value tile, int64_t count, const IRMapping &operands,
                ArrayRef<Value> slices) const override {
    auto whole = cast<kernel::ContractOp>(getOp());
    Cut cut = getCut(count);
    SmallVector<int64_t> sizes(whole.getSizes());
    std::fill_n(sizes.begin(), cut.loop, 1);
    sizes[cut.loop] = cut.run;
    SmallVector<Value> starts = getStarts(b, tile, cut);
    auto buffers = llvm::map_to_vector(accesses, [&](const Access &access) -> Value {
      Value buffer = operands.lookup(access.buffer), start = b.index(0);
      if (llvm::is_contained(slices, access.buffer))
        return buffer;
      int64_t left = getNumElements(buffer);
      for (auto [loop, first] : llvm::enumerate(starts)) {
        int64_t stride = access.strides[loop].value_or(0);
        start = b.add(start, b.mul(first, stride));
        left -= (whole.getSizes()[loop] - sizes[loop]) * stride;
      }
      return kernel::ViewOp::create(b, MemRefType::get(left, getElementType(buffer)), buffer,
                                    start);
    });
    cast<kernel::ContractOp>(OpRebuild{b, buffers, {}}.clone(whole)).setSizes(sizes);
  }

private:
  /// The batch, and the rows unless those may add to one place, or must keep their numbers.
  static ArrayRef<int64_t> getLeadingSizes(kernel::ContractOp op) {
    return op.getSizes().take_front(op.getCounts()[0] +
                                    (op.getAccumulates() || op.getUpper() ? 0 : op.getCounts()[1]));
  }
};

class TileableTransform final : public Tileable {
public:
  explicit TileableTransform(kernel::FftOp op) : Tileable(op, op.getSizes().front()) {
    int64_t outer = op.getSizes()[0], inner = op.getSizes()[2];
    for (Value buffer : op->getOperands())
      accesses.push_back({buffer, {getNumElements(buffer) / outer}, buffer == op.getOutput()});
    // The last vector of a tile's lines may be nearly empty.
    constexpr int64_t kManyLines = 8 * rt::kTransformLines;
    bool fillsBuffers =
        accesses[0].strides[0] == op.getSizes()[1] * inner * (op.getReal() ? 1 : 2) &&
        accesses[1].strides[0] == op.getCount() * inner * 2;
    findCounts([&](Cut cut) {
      return fillsBuffers &&
             (inner > 1 || cut.run >= kManyLines || cut.run % rt::kTransformLines == 0);
    });
  }

  void emitTile(CodeBuilder &b, Value tile, int64_t count, const IRMapping &operands,
                ArrayRef<Value> slices) const override {
    auto whole = cast<kernel::FftOp>(getOp());
    SmallVector<int64_t> sizes(whole.getSizes());
    sizes[0] /= count;
    auto buffers = llvm::map_to_vector(accesses, [&](const Access &access) -> Value {
      Value buffer = operands.lookup(access.buffer);
      if (llvm::is_contained(slices, access.buffer))
        return buffer;
      int64_t length = sizes[0] * access.strides[0].value_or(0);
      return kernel::ViewOp::create(b, MemRefType::get(length, getElementType(buffer)), buffer,
                                    b.mul(tile, length));
    });
    cast<kernel::FftOp>(OpRebuild{b, buffers, {}}.clone(whole)).setSizes(sizes);
  }
};

} // namespace

std::unique_ptr<Tileable> Tileable::match(Operation *op) {
  if (auto loops = dyn_cast<kernel::LoopsOp>(op))
    return std::make_unique<TileableLoops>(loops);
  if (auto product = dyn_cast<kernel::ContractOp>(op); product && !product.getStarts())
    return std::make_unique<TileableContraction>(product);
  if (auto transform = dyn_cast<kernel::FftOp>(op))
    return std::make_unique<TileableTransform>(transform);
  return nullptr;
}

} // namespace vmesh::cpu
