//===- EmitPacked.cpp - A packed, register-tiled matrix product -----------===//
//
// The scheme of Goto and van de Geijn. It takes a block of columns, for a run of rows, of one
// matrix of the batch. For each slab of the depth:
//
// 1. The slab of the right operand is packed into panels one tile wide, which stay in the L2 cache.
// 2. For each tile of rows, the slab of the left operand is packed, and stays in the L1 cache.
// 3. For each panel, a tile of the result is summed in registers, and added to memory.
//
// Only packing and storing know strides, edges and the op's regions, so the inner loop is the same
// for every shape and layout. The order of each sum is fixed, however the tasks are shared out.
//
// A unit for bf16 takes two steps of the depth at once, so a pair of them is packed as one element.
//
//===----------------------------------------------------------------------===//

#include "Amx.h"
#include "Contraction.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Runtime/Abi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh::cpu {
namespace {

class PackedEmitter : Contraction {
public:
  explicit PackedEmitter(const Contraction &contraction)
      : Contraction(contraction), tile(unit, element, m, n), work(countWork()),
        bf16(op.getInBf16() && !op.getStarts() ? unit.bf16 : Bf16Unit::None) {
    int64_t depthUnit = tile.lanes, slabBytes = kSlabRowBytes;
    int64_t blockBytes = unit.bits >= 512 ? kWideBlockBytes : kBlockBytes;
    tile.fit(unit, m, n);
    if (bf16 == Bf16Unit::Tiles) {
      tile.rows = depthUnit = amx::kSide;
      tile.vectors = amx::kSide / tile.lanes;
      slabBytes = kTileSlabRowBytes;
      blockBytes = kTileBlockBytes;
    }
    if (bf16 != Bf16Unit::None) {
      auto pairs = static_cast<int64_t>(llvm::alignTo(k, 2 * depthUnit)) / 2;
      lhs.pairing = rhs.pairing = {Depth, k, pairs, nullptr};
      k = llvm::alignTo(llvm::divideCeilSigned(k, 2), bf16 == Bf16Unit::Tiles ? amx::kSteps : 1);
      tile.multipliesPairs = true;
    }

    int64_t columns = tile.getColumns();
    slabDepth = splitEvenly(k, slabBytes / tile.bytes, depthUnit);
    blockColumns = splitEvenly(n, blockBytes / tile.bytes / slabDepth / columns * columns, columns);
    int64_t longestRun = bf16 == Bf16Unit::Tiles ? kLongTileRun : kLongRun;
    isDirect =
        op.storesSums() && out.inputs[0].sides[Columns].isContiguous() && bf16 != Bf16Unit::Tiles;
    keepsSums = k > slabDepth && !op.storesSums();
    if (keepsSums)
      longestRun = std::min(longestRun, std::min(kSumsBytes, blockBytes) / tile.bytes /
                                            blockColumns / tile.rows * tile.rows);
    taskRows = isRagged(Rows) ? m : splitEvenly(m, std::min(longestRun, kTaskRows), tile.rows);
    tasksInRun = std::max<int64_t>(1, longestRun / taskRows);
  }

  KernelSize emit() {
    auto getScratch = [&](int64_t start) {
      return b.offset(frame.scratch, b.getI8Type(), b.index(start));
    };
    int64_t rhsBytes = blockColumns * slabDepth * tile.bytes;
    packedRhs = frame.scratch;
    packedLhs = getScratch(rhsBytes);
    staged = getScratch(rhsBytes + kLhsBytes);
    int64_t blocks = llvm::divideCeilSigned(n, blockColumns),
            down = llvm::divideCeilSigned(m, taskRows);
    // Parts that may add to one place must not run at once.
    int64_t inTurn = op.getAccumulates() && !op.getStarts() ? blocks * down : 1;
    Value begin = b.mul(frame.begin, inTurn), end = b.mul(frame.end, inTurn);
    Value top = b.sub(begin, arith::RemUIOp::create(b, begin, b.index(down)));
    b.loop(top, end, down, [&](Value first) {
      SmallVector<Value> at = scalar::delinearize(b, first, {countLoops(Batch), blocks, down});
      fixBatch(at[0]);
      Range block = getRange(b.mul(at[1], blockColumns), blockColumns, b.index(n));
      Range depth = isRagged(Depth) ? getSegment(at[0], k) : Range{b.index(0), b.index(k)};
      Value from = arith::MaxSIOp::create(b, b.sub(begin, first), b.index(0));
      Value to = b.min(b.mul(b.sub(end, first), taskRows), m);
      b.loop(b.mul(from, taskRows), to, tasksInRun * taskRows, [&](Value row) {
        Range run =
            isRagged(Rows) ? getSegment(at[0], m) : getRange(row, tasksInRun * taskRows, to);
        if (op.getUpper())
          run.end = b.min(run.end, block.end);
        auto emit = [&] { emitPart(run, block, depth); };
        if (isRagged(Rows) || op.getUpper())
          b.branch(b.less(run.begin, run.end), emit);
        else
          inTurn > 1 ? b.branch(frame.askToGoOn(), emit) : emit();
      });
    });
    return {countLoops(Batch) * blocks * down / inTurn, work};
  }

private:
  static constexpr int64_t kUnrolledSteps = 4, kPrefetchedSteps = 12, kPrefetchedRows = 2;
  static constexpr int64_t kStripTiles = 8, kPrefetchedLines = 8;
  static constexpr int64_t kSlabRowBytes = 2048, kLineBytes = 64;
  /// Half the least L2 cache of the chips that have 512-bit vectors, and of most others.
  static constexpr int64_t kWideBlockBytes = 512 << 10, kBlockBytes = 256 << 10;
  /// The chips that have tiles have twice that cache, and repay packing only over long runs.
  static constexpr int64_t kTileSlabRowBytes = 3072, kTileBlockBytes = 1 << 20, kLongTileRun = 2048;
  /// The packed left operand, and what the two leave of the scratch memory.
  static constexpr int64_t kLhsBytes =
      kStripTiles * (RegisterTile::kMostRows * kSlabRowBytes + kLineBytes);
  static_assert(kLhsBytes >= amx::kSide * kTileSlabRowBytes);
  static constexpr int64_t kSumsBytes = rt::kPackingBytes - kTileBlockBytes - kLhsBytes;
  /// Short tasks share out well. A thread joins its neighbouring ones into a run, and packs the
  /// right operand once for that.
  static constexpr int64_t kTaskRows = 128, kLongRun = 1536;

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
    auto emitRun = [&] {
      b.loop(run.begin, run.end, tile.rows, [&](Value row) {
        packLhs({row, run.end}, run.begin, slab);
        Value first = block.begin;
        if (op.getUpper())
          first = arith::MaxSIOp::create(
              b, first, b.sub(row, arith::RemUIOp::create(b, row, b.index(tile.getColumns()))));
        b.loop(first, block.end, tile.getColumns(),
               [&](Value column) { emitTile(run, row, block, column, slab); });
      });
    };
    bf16 == Bf16Unit::Tiles ? amx::withTiles(b, packedLhs, emitRun) : emitRun();
  }

  void emitTile(Range run, Value row, Range block, Value column, Range slab) {
    if (!keepsSums)
      prefetchTile(row, column);
    Value within = b.sub(column, block.begin), panel = getPanel(column, block);
    Value place = b.offset(
        staged, element,
        keepsSums ? b.add(b.mul(b.sub(row, run.begin), blockColumns), b.mul(within, tile.rows))
                  : b.index(0));
    auto prefetch = [&, ahead = getRowsToPrefetch(row, within)](Value step) {
      prefetchLhs(ahead, b.add(slab.begin, step));
    };
    if (bf16 == Bf16Unit::Tiles) {
      amx::multiply(b, packedLhs, panel, b.sub(slab.end, slab.begin), place,
                    b.less(b.index(0), keepsSums ? slab.begin : b.index(0)), prefetch);
    } else {
      SmallVector<Value> sums = sumTile(
          isInStrips() ? b.offset(packedLhs, element, getPlaceInStrip(row, run.begin)) : packedLhs,
          panel, slab, prefetch);
      if (isDirect)
        return storeTile(sums, {row, run.end}, column, slab);
      stageTile(sums, place, slab);
    }
    finishTile(place, {row, run.end}, column, slab);
  }

  //===--------------------------------------------------------------------===//
  // Packing
  //===--------------------------------------------------------------------===//

  /// From where the other sides of `source` have been fixed.
  void prefetchRun(const Source &source, size_t side, Value first, int64_t count) {
    for (const Source::Input &input : source.inputs) {
      int64_t perLine = kLineBytes * 8 / input.element.getIntOrFloatBitWidth();
      for (int64_t skip = 0; input.sides[side].isContiguous() && skip < count; skip += perLine) {
        b.prefetch(input.pointer, input.element, b.add(first, skip));
        if (input.gap)
          b.prefetch(input.pointer, input.element, b.add(b.add(first, skip), input.gap));
      }
    }
  }

  void prefetchRow(const Source &source, Value column) {
    prefetchRun(source, Columns, column, tile.getColumns());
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

  bool isInStrips() { return isPackedByRows() && bf16 != Bf16Unit::Tiles; }

  /// Of the tile that starts at `row`.
  Value getPlaceInStrip(Value row, Value runBegin) {
    Value within =
        arith::RemUIOp::create(b, b.sub(row, runBegin), b.index(kStripTiles * tile.rows));
    return b.mul(arith::DivUIOp::create(b, within, b.index(tile.rows)), getTileSpan());
  }
  int64_t getTileSpan() {
    return slabDepth * static_cast<int64_t>(llvm::PowerOf2Ceil(tile.rows)) +
           kLineBytes / tile.bytes;
  }

  /// Each step of the depth may lie in a page of its own, so one visit serves several tiles.
  void packStrip(Range rows, Range slab) {
    Value last = b.min(b.add(rows.begin, kStripTiles * tile.rows), rows.end);
    auto width = static_cast<int64_t>(llvm::PowerOf2Ceil(tile.rows));
    // A run of several loops starts at a multiple of its width.
    if (llvm::any_of(lhs.inputs, [](const Source::Input &input) {
          return !input.sides[Rows].isContiguous() && !input.sides[Rows].isConstant();
        }))
      width = tile.rows;
    b.loop(slab.begin, slab.end, 1, [&](Value depth) {
      Source line = lhs.at(b, Depth, depth);
      prefetchRun(lhs.at(b, Depth, b.add(depth, kPrefetchedLines)), Rows, rows.begin,
                  kStripTiles * tile.rows + tile.lanes);
      auto packTile = [&](Value row, Value end) {
        b.store(line.load(b, Rows, row, width, end), packedLhs,
                b.add(getPlaceInStrip(row, rows.begin),
                      getPackedPosition(0, b.sub(depth, slab.begin))));
      };
      b.branch(
          b.less(b.add(rows.begin, (kStripTiles - 1) * tile.rows + width), m + 1),
          [&] {
            for (int64_t nth : llvm::seq(kStripTiles))
              b.store(line.load(b, Rows, b.add(rows.begin, nth * tile.rows), width, nullptr),
                      packedLhs,
                      b.add(getPackedPosition(0, b.sub(depth, slab.begin)), nth * getTileSpan()));
          },
          [&] {
            b.loop(rows.begin, last, tile.rows, [&](Value row) { packTile(row, b.index(m)); });
          });
    });
  }

  /// Past the last row it packs that row again, or anything. Those sums are never stored.
  void packLhs(Range rows, Value runBegin, Range slab) {
    Value firstRow = rows.begin;
    if (bf16 == Bf16Unit::Tiles)
      return b.loop(slab.begin, slab.end, amx::kSide, [&](Value depth) {
        tile.pack(b, lhs, Rows, getRange(firstRow, tile.rows, rows.end), Depth, depth,
                  b.offset(packedLhs, element, b.mul(b.sub(depth, slab.begin), amx::kSide)));
      });
    if (isPackedByRows())
      return b.branch(b.less(getPlaceInStrip(rows.begin, runBegin), 1),
                      [&] { packStrip(rows, slab); });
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
    b.loop(firstRow, b.add(firstRow, tile.rows), 1, [&](Value row) {
      for (const Source *source : {&out, &extras})
        prefetchRow(source->at(b, Rows, row), column);
    });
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

  /// A little of what the next tile of rows will pack.
  void prefetchLhs(ArrayRef<Source> nextRows, Value step) {
    for (const Source &row : nextRows)
      for (const Source::Input &input : row.inputs)
        if (input.sides[Depth].isContiguous())
          b.prefetch(input.pointer, input.element, b.mul(step, lhs.pairing ? 2 : 1));
  }

  SmallVector<Value> sumTile(Value rows, Value panel, Range slab,
                             function_ref<void(Value step)> prefetch) {
    int64_t unrolled = slab.isAligned ? std::gcd(std::gcd(k, slabDepth), kUnrolledSteps) : 1;
    return tile.sum(
        b, b.sub(slab.end, slab.begin), unrolled,
        [&](int64_t row, Value step) {
          return b.load(element, rows, getPackedPosition(row, step));
        },
        [&](Value step, int64_t nth) {
          Value position = b.add(b.mul(step, tile.getColumns()), nth * tile.lanes);
          if (nth * tile.lanes * tile.bytes % kLineBytes == 0)
            b.prefetch(panel, element, b.add(position, kPrefetchedSteps * tile.getColumns()));
          return b.load(tile.getType(), panel, position);
        },
        prefetch);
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

  void stageTile(ValueRange sums, Value place, Range slab) {
    auto stage = [&](bool addsUp) {
      for (auto [nth, sum] : llvm::enumerate(sums)) {
        Value position = b.index(static_cast<int64_t>(nth) * tile.lanes);
        b.store(addsUp ? arith::AddFOp::create(b, b.load(sum.getType(), place, position), sum)
                       : sum,
                place, position);
      }
    };
    keepsSums ? byWhetherItAdds(slab, stage) : stage(false);
  }

  /// A loop takes the rows from `place`, so that the code for one is there only once.
  void finishTile(Value place, Range rows, Value column, Range slab) {
    auto finish = [&](bool addsUp) {
      Value end = n % tile.getColumns() ? b.index(n) : Value();
      b.loop(rows.begin, b.min(b.add(rows.begin, tile.rows), rows.end), 1, [&](Value row) {
        for (int64_t skip = 0; skip < tile.getColumns(); skip += tile.lanes) {
          Value position = b.add(b.mul(b.sub(row, rows.begin), tile.getColumns()), skip);
          storeSums(b.load(tile.getType(), place, position), row, b.add(column, skip), end, addsUp);
        }
      });
    };
    if (keepsSums)
      b.branch(b.less(b.index(k - 1), slab.end), [&] { finish(false); });
    else
      byWhetherItAdds(slab, finish);
  }

  RegisterTile tile;
  double work;
  /// With a unit, `k` and every index of the depth count pairs.
  Bf16Unit bf16;
  int64_t slabDepth, blockColumns, taskRows, tasksInRun;
  /// The sums go from the registers to their places in the result.
  bool isDirect;
  /// The result cannot hold a sum from one slab to the next, so the scratch memory does.
  bool keepsSums;
  Value packedLhs, packedRhs, staged;
};

} // namespace

KernelSize emitPacked(const Contraction &contraction) { return PackedEmitter(contraction).emit(); }

} // namespace vmesh::cpu
