//===- EmitContraction.cpp - A packed, register-tiled matrix product ------===//
//
// The scheme of Goto and van de Geijn. A task is a block of columns, for a run of rows, of one
// matrix of the batch. For each slab of the depth:
//
// 1. The slab of the right operand is packed into panels one tile wide, which stay in the L2 cache.
// 2. For each tile of rows, the slab of the left operand is packed, and stays in the L1 cache.
// 3. For each panel, a tile of the result is summed in registers, and added to memory.
//
// Only packing and storing know strides, edges and the op's regions, so the inner loop is the same
// for every shape and layout. The order of each sum is fixed, however the tasks are shared out.
//
//===----------------------------------------------------------------------===//

#include "Panels.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Runtime/Abi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh::cpu {
namespace {

using enum kernel::ContractOp::Group;

class ContractionEmitter {
public:
  ContractionEmitter(CodeBuilder &b, kernel::ContractOp op, const KernelFrame &frame,
                     VectorUnit unit)
      : b(b), op(op), frame(frame), element(op.getSumType()), m(countLoops(Rows)),
        n(countLoops(Columns)), k(countLoops(Depth)), tile(unit, element, m, n) {
    SmallVector<Layout> layouts = kernel::toLayouts(op.getLayouts());
    size_t next = 0;
    for (auto [source, count] : {std::pair(&lhs, op.getLhs().size()),
                                 {&rhs, op.getRhs().size()},
                                 {&extras, op.getExtras().size()},
                                 {&out, 1}})
      for (size_t end = next + count; next < end; ++next)
        source->addInput(b, getElementType(op->getOperand(next)), frame.operands[next],
                         layouts[next], op.getSizes(), op.getCounts());
    for (auto [source, region] : {std::pair(&lhs, &op.getLhsRegion()), {&rhs, &op.getRhsRegion()}})
      source->compute = [&b, region](ValueRange x) { return b.apply(region->front(), x)[0]; };

    int64_t columns = tile.getColumns();
    slabDepth = splitEvenly(k, kSlabRowBytes / tile.bytes, tile.lanes);
    int64_t blockBytes = unit.bits >= 512 ? kWideBlockBytes : kBlockBytes;
    blockColumns = splitEvenly(n, blockBytes / tile.bytes / slabDepth / columns * columns, columns);
    int64_t blocks = countLoops(Batch) * llvm::divideCeilSigned(n, blockColumns);
    int64_t longestRun = blocks >= kEnoughTasks ? kLongRun : kShortRun;
    const Source::Input &result = out.inputs[0];
    isDirect = op.storesSums() && result.sides[Columns].isContiguous();
    keepsSums = k > slabDepth && !op.storesSums();
    if (keepsSums)
      longestRun =
          std::min(longestRun, kSumsBytes / tile.bytes / blockColumns / tile.rows * tile.rows);
    runRows = isRagged(Rows) ? m : splitEvenly(m, longestRun, tile.rows);
  }

  KernelSize emit() {
    auto getScratch = [&](int64_t start) {
      return b.offset(frame.scratch, b.getI8Type(), b.index(start));
    };
    packedRhs = frame.scratch;
    packedLhs = getScratch(kWideBlockBytes);
    staged = getScratch(rt::kPackingBytes - kSumsBytes);
    std::array<int64_t, 3> parts = {countLoops(Batch), llvm::divideCeilSigned(m, runRows),
                                    llvm::divideCeilSigned(n, blockColumns)};
    // Parts that may add to one place must not run at once.
    int64_t inTurn = op.getAccumulates() && !op.getStarts() ? parts[1] * parts[2] : 1;
    b.loop(b.mul(frame.begin, inTurn), b.mul(frame.end, inTurn), 1, [&](Value part) {
      SmallVector<Value> at = scalar::delinearize(b, part, parts);
      for (Source *source : {&lhs, &rhs, &extras, &out})
        *source = source->at(b, Batch, at[0]);
      Range run = isRagged(Rows) ? getSegment(at[0], m)
                                 : getRange(b.mul(at[1], runRows), runRows, b.index(m));
      Range depth = isRagged(Depth) ? getSegment(at[0], k) : Range{b.index(0), b.index(k)};
      auto emit = [&] {
        emitPart(run, getRange(b.mul(at[2], blockColumns), blockColumns, b.index(n)), depth);
      };
      if (isRagged(Rows))
        b.branch(b.less(run.begin, run.end), emit);
      else
        inTurn > 1 ? b.branch(frame.askToGoOn(), emit) : emit();
    });
    double matrices = op.getStarts() ? 1 : static_cast<double>(parts[0]);
    return {countElements(parts) / inTurn,
            matrices * static_cast<double>(m * n) * static_cast<double>(k) / 4};
  }

private:
  static constexpr int64_t kUnrolledSteps = 4, kPrefetchedSteps = 12, kPrefetchedRows = 2;
  static constexpr int64_t kSlabRowBytes = 2048, kLineBytes = 64;
  /// Half the least L2 cache of the chips that have 512-bit vectors, and of most others.
  static constexpr int64_t kWideBlockBytes = 512 << 10, kBlockBytes = 256 << 10;
  /// What the two packed operands leave of the scratch memory.
  static constexpr int64_t kSumsBytes = rt::kPackingBytes - kWideBlockBytes - 16 * kSlabRowBytes;
  /// A longer run packs the right operand less often, and a shorter one gives more tasks.
  static constexpr int64_t kLongRun = 1020, kShortRun = 192, kEnoughTasks = 4;

  int64_t countLoops(size_t group) {
    return countElements(
        op.getSizes().slice(llvm::sum_of(op.getCounts().take_front(group)), op.getCounts()[group]));
  }
  bool isRagged(int64_t group) { return op.getStarts() && op.getRagged() == group; }

  Range getRange(Value begin, int64_t size, Value limit, bool isAligned = true) {
    return {begin, b.min(b.add(begin, size), limit), isAligned};
  }

  /// It stays within the loop, whatever the buffer holds.
  Range getSegment(Value matrix, int64_t size) {
    auto getStart = [&](int64_t later) -> Value {
      Value start = b.load(b.getI64Type(), frame.operands.back(), b.add(matrix, later));
      return arith::MaxSIOp::create(b, b.min(start, size), b.index(0));
    };
    return {getStart(0), getStart(1), /*isAligned=*/false};
  }

  /// The runtime can stop a kernel only between tasks, and a deep one is long.
  void emitPart(Range run, Range block, Range depth) {
    constexpr int64_t kManySlabs = 64;
    b.loop(depth.begin, depth.end, slabDepth, [&](Value slabStart) {
      auto emit = [&] {
        emitSlab(run, block, getRange(slabStart, slabDepth, depth.end, depth.isAligned));
      };
      k / slabDepth >= kManySlabs ? b.branch(frame.askToGoOn(), emit) : emit();
    });
  }

  Value getPanel(Value column, Range block) {
    return b.offset(packedRhs, element, b.mul(b.sub(column, block.begin), slabDepth));
  }

  void emitSlab(Range run, Range block, Range slab) {
    packRhs(slab, block);
    b.loop(run.begin, run.end, tile.rows, [&](Value row) {
      packLhs(row, slab);
      b.loop(block.begin, block.end, tile.getColumns(), [&](Value column) {
        if (!keepsSums)
          prefetchTile(row, column);
        Value within = b.sub(column, block.begin);
        SmallVector<Value> sums =
            sumTile(getPanel(column, block), slab, getRowsToPrefetch(row, within));
        if (isDirect)
          return storeTile(sums, {row, run.end}, column, slab);
        Value place =
            keepsSums ? b.add(b.mul(b.sub(row, run.begin), blockColumns), b.mul(within, tile.rows))
                      : b.index(0);
        finishTile(sums, b.offset(staged, element, place), {row, run.end}, column, slab);
      });
    });
  }

  //===--------------------------------------------------------------------===//
  // Packing
  //===--------------------------------------------------------------------===//

  /// As wide as a tile, from where the sides of `source` have been fixed.
  void prefetchRow(const Source &source, Value column) {
    for (const Source::Input &input : source.inputs)
      if (input.sides[Columns].isContiguous())
        for (int64_t skip = 0; skip < tile.getColumns();
             skip += kLineBytes * 8 / input.element.getIntOrFloatBitWidth())
          b.prefetch(input.pointer, input.element, b.add(column, skip));
  }

  /// It follows the operand's memory.
  void packRhs(Range slab, Range block) {
    int64_t columns = tile.getColumns();
    if (!rhs.getSide(Columns, Depth).isContiguous())
      return b.loop(block.begin, block.end, columns, [&](Value column) {
        tile.pack(b, rhs, Depth, slab, Columns, column, getPanel(column, block));
      });
    b.loop(slab.begin, slab.end, 1, [&](Value depth) {
      Source line = rhs.at(b, Depth, depth),
             later = rhs.at(b, Depth, b.add(depth, kPrefetchedRows));
      b.loop(block.begin, block.end, columns, [&](Value column) {
        prefetchRow(later, column);
        Value position = b.mul(b.sub(depth, slab.begin), columns),
              end = n % columns ? b.index(n) : Value();
        for (int64_t skip = 0; skip < columns; skip += tile.lanes)
          b.store(line.load(b, Columns, b.add(column, skip), tile.lanes, end),
                  getPanel(column, block), b.add(position, skip));
      });
    });
  }

  /// The packed left operand keeps the direction that is in order in memory.
  bool isPackedByRows() {
    return lhs.getSide(Rows, Depth).isInOrder() && !lhs.getSide(Depth, Rows).isInOrder();
  }

  /// Packed rows are a little apart, so that they use different cache sets.
  Value getPackedPosition(int64_t row, Value depth) {
    return isPackedByRows() ? b.add(b.mul(depth, llvm::PowerOf2Ceil(tile.rows)), row)
                            : b.add(depth, row * (slabDepth + kLineBytes / tile.bytes));
  }

  SmallVector<Source, 0> getLines(Value first, int64_t count) {
    return llvm::map_to_vector<0>(llvm::seq(count), [&](int64_t line) {
      return lhs.at(b, Rows, b.min(b.add(first, line), m - 1));
    });
  }

  /// Past the last row it packs that row again, or anything. Those sums are never stored.
  void packLhs(Value firstRow, Range slab) {
    if (isPackedByRows())
      return b.loop(slab.begin, slab.end, 1, [&](Value depth) {
        Value end = m % tile.rows || isRagged(Rows) ? b.index(m) : Value();
        b.store(lhs.at(b, Depth, depth).load(b, Rows, firstRow, tile.rows, end), packedLhs,
                getPackedPosition(0, b.sub(depth, slab.begin)));
      });
    SmallVector<Source, 0> lines = getLines(firstRow, tile.rows);
    Value end = k % tile.lanes || !slab.isAligned ? slab.end : Value();
    b.loop(slab.begin, slab.end, tile.lanes, [&](Value depth) {
      for (auto [row, line] : llvm::enumerate(lines))
        b.store(line.load(b, Depth, depth, tile.lanes, end), packedLhs,
                getPackedPosition(static_cast<int64_t>(row), b.sub(depth, slab.begin)));
    });
  }

  //===--------------------------------------------------------------------===//
  // Summing
  //===--------------------------------------------------------------------===//

  void prefetchTile(Value firstRow, Value column) {
    for (int64_t row : llvm::seq(tile.rows))
      for (const Source *source : {&out, &extras})
        prefetchRow(source->at(b, Rows, b.add(firstRow, row)), column);
  }

  /// The next tile's rows of the left operand are shared out among the panels. In one burst their
  /// prefetches would stall as long as their loads.
  SmallVector<Source, 0> getRowsToPrefetch(Value firstRow, Value columnInBlock) {
    if (!lhs.getSide(Depth, Rows).isContiguous() || m <= tile.rows)
      return {};
    int64_t share = llvm::divideCeilSigned(tile.rows, blockColumns / tile.getColumns());
    Value panel = arith::DivUIOp::create(b, columnInBlock, b.index(tile.getColumns()));
    Value row = b.min(b.mul(panel, share), tile.rows - share);
    return getLines(b.add(b.add(firstRow, tile.rows), row), share);
  }

  SmallVector<Value> sumTile(Value panel, Range slab, ArrayRef<Source> nextRows) {
    int64_t unrolled = slab.isAligned ? std::gcd(std::gcd(k, slabDepth), kUnrolledSteps) : 1;
    return tile.sum(
        b, b.sub(slab.end, slab.begin), unrolled,
        [&](int64_t row, Value step) {
          return b.load(element, packedLhs, getPackedPosition(row, step));
        },
        [&](Value step, int64_t nth) {
          Value position = b.add(b.mul(step, tile.getColumns()), nth * tile.lanes);
          if (nth * tile.lanes * tile.bytes % kLineBytes == 0)
            b.prefetch(panel, element, b.add(position, kPrefetchedSteps * tile.getColumns()));
          return b.load(tile.getType(), panel, position);
        },
        [&](Value step) {
          for (const Source &row : nextRows)
            for (const Source::Input &input : row.inputs)
              if (input.sides[Depth].isContiguous())
                b.prefetch(input.pointer, input.element, b.add(slab.begin, step));
        });
  }

  //===--------------------------------------------------------------------===//
  // Storing
  //===--------------------------------------------------------------------===//

  /// Emits code that adds to what is there, or that does not, as the slab needs.
  void byWhetherItAdds(Range slab, function_ref<void(bool addsUp)> emit) {
    if (op.getAccumulates() || k <= slabDepth)
      return emit(op.getAccumulates());
    b.branch(b.less(slab.begin, 1), [&] { emit(false); }, [&] { emit(true); });
  }

  /// Straight from the registers.
  void storeTile(ValueRange sums, Range rows, Value column, Range slab) {
    auto storeRow = [&](int64_t row, bool isMasked, bool addsUp) {
      Value line = out.at(b, Rows, b.add(rows.begin, row)).inputs[0].pointer;
      for (int64_t nth : llvm::seq(tile.vectors)) {
        Value first = b.add(column, nth * tile.lanes), sum = sums[row * tile.vectors + nth];
        Value mask = isMasked ? b.less(b.ramp(first, 1, tile.lanes), n) : Value();
        if (addsUp)
          sum = arith::AddFOp::create(b, b.load(sum.getType(), line, first, mask), sum);
        b.store(sum, line, first, mask);
      }
    };
    auto storeRows = [&](bool isMasked) {
      byWhetherItAdds(slab, [&](bool addsUp) {
        int64_t certain = isRagged(Rows) ? 1 : m % tile.rows ? m % tile.rows : tile.rows;
        for (int64_t row : llvm::seq(tile.rows)) {
          if (row < certain)
            storeRow(row, isMasked, addsUp);
          else
            b.branch(b.less(b.add(rows.begin, row), rows.end),
                     [&] { storeRow(row, isMasked, addsUp); });
        }
      });
    };
    if (n % tile.getColumns() == 0)
      return storeRows(false);
    // Masked stores are slow on some chips, so only the last panel uses them.
    b.branch(
        b.less(column, n - tile.getColumns()), [&] { storeRows(false); }, [&] { storeRows(true); });
  }

  /// By way of `place`, from which a loop takes the rows, so that the code for one is there only
  /// once.
  void finishTile(ValueRange sums, Value place, Range rows, Value column, Range slab) {
    auto stage = [&](bool addsUp) {
      for (auto [nth, sum] : llvm::enumerate(sums)) {
        Value position = b.index(static_cast<int64_t>(nth) * tile.lanes);
        b.store(addsUp ? arith::AddFOp::create(b, b.load(sum.getType(), place, position), sum)
                       : sum,
                place, position);
      }
    };
    auto finish = [&](bool addsUp) {
      const Source::Input &result = out.inputs[0];
      Value end = n % tile.getColumns() ? b.index(n) : Value();
      b.loop(rows.begin, b.min(b.add(rows.begin, tile.rows), rows.end), 1, [&](Value row) {
        Source others = extras.at(b, Rows, row);
        Value line = out.at(b, Rows, row).inputs[0].pointer;
        for (int64_t skip = 0; skip < tile.getColumns(); skip += tile.lanes) {
          Value first = b.add(column, skip);
          Value position = b.add(b.mul(b.sub(row, rows.begin), tile.getColumns()), skip);
          SmallVector<Value> arguments = {b.load(tile.getType(), place, position)};
          arguments.append(others.read(b, Columns, first, tile.lanes, end));
          Value value = b.splat(b.apply(op.getOutRegion().front(), arguments)[0], tile.lanes);
          Run target(b, result.sides[Columns], first, tile.lanes, end);
          if (addsUp)
            value = arith::AddFOp::create(b, target.load(element, line), value);
          target.store(value, line);
        }
      });
    };
    if (keepsSums) {
      byWhetherItAdds(slab, stage);
      return b.branch(b.less(b.index(k - 1), slab.end), [&] { finish(false); });
    }
    stage(false);
    byWhetherItAdds(slab, finish);
  }

  CodeBuilder &b;
  kernel::ContractOp op;
  const KernelFrame &frame;
  Type element;
  int64_t m, n, k;
  RegisterTile tile;
  int64_t slabDepth, blockColumns, runRows;
  /// The sums go from the registers to their places in the result.
  bool isDirect;
  /// The result cannot hold a sum from one slab to the next, so the scratch memory does.
  bool keepsSums;
  /// Within a task, the batch is fixed.
  Source lhs, rhs, extras, out;
  Value packedLhs, packedRhs, staged;
};

} // namespace

KernelSize emitContraction(CodeBuilder &b, kernel::ContractOp op, const KernelFrame &frame,
                           VectorUnit unit) {
  return ContractionEmitter(b, op, frame, unit).emit();
}

} // namespace vmesh::cpu
