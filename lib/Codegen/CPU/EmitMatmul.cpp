//===- EmitMatmul.cpp - A packed, register-tiled matrix product -----------===//
//
// The scheme of Goto and van de Geijn. A task is a block of columns, for a run of rows, of one
// matrix of the batch. For each slab of the depth:
//
// 1. The slab of the right operand is packed into panels one tile wide, which stay in the L2 cache.
// 2. For each tile of rows, the slab of the left operand is packed, and stays in the L1 cache.
// 3. For each panel, a tile of the result is summed in registers, and added to memory.
//
// Packing is the only step that knows strides and edges, so the inner loop is the same for every
// shape and layout. The order of each sum is fixed, however the tasks are shared out.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Runtime/Abi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace vmesh::cpu {
namespace {

/// Some loops of the product, seen as one, and where they lead in one operand.
struct Side {
  SmallVector<int64_t> sizes, strides;

  Side(kernel::MatmulOp op, size_t group, ArrayRef<int64_t> operandStrides) {
    int64_t first = llvm::sum_of(op.getCounts().take_front(group));
    for (int64_t loop : llvm::seq(first, first + op.getCounts()[group])) {
      int64_t size = op.getSizes()[loop], stride = operandStrides[loop];
      if (!sizes.empty() && strides.back() == size * stride) {
        size *= sizes.pop_back_val();
        strides.pop_back();
      }
      sizes.push_back(size);
      strides.push_back(stride);
    }
  }

  int64_t getSize() const { return countElements(sizes); }
  bool isContiguous() const { return strides.size() == 1 && strides[0] == 1; }

  Value getPosition(CodeBuilder &b, Value index) const {
    Value position = b.index(0);
    for (auto [i, stride] : llvm::zip_equal(scalar::delinearize(b, index, sizes), strides))
      position = b.add(position, b.mul(i, stride));
    return position;
  }
};

class MatmulEmitter {
public:
  MatmulEmitter(CodeBuilder &b, kernel::MatmulOp op, VectorUnit unit)
      : b(b), element(getElementType(op.getOut())), lhsBatch(op, 0, op.getLhsStrides()),
        rhsBatch(op, 0, op.getRhsStrides()), rows(op, 1, op.getLhsStrides()),
        columns(op, 2, op.getRhsStrides()), lhsDepth(op, 3, op.getLhsStrides()),
        rhsDepth(op, 3, op.getRhsStrides()), m(rows.getSize()), n(columns.getSize()),
        k(lhsDepth.getSize()), bytes(element.getIntOrFloatBitWidth() / 8),
        lanes(unit.bits / 8 / bytes) {
    // The tile's sums, a row of the panel and one broadcast value must all fit in registers.
    tileRows = std::min(kTileRows, m);
    int64_t vectors = (unit.registers - 1) / (kTileRows + 1);
    tileColumns = lanes * splitEvenly(llvm::divideCeilSigned(n, lanes), vectors, 1);
    slabDepth = splitEvenly(k, kSlabRowBytes / bytes, lanes);
    int64_t blockBytes = unit.bits >= 512 ? kWideBlockBytes : kBlockBytes;
    blockColumns =
        splitEvenly(n, blockBytes / bytes / slabDepth / tileColumns * tileColumns, tileColumns);
    int64_t blocks = lhsBatch.getSize() * llvm::divideCeilSigned(n, blockColumns);
    runRows = splitEvenly(m, blocks >= kEnoughTasks ? kLongRun : kShortRun, tileRows);
  }

  KernelSize emit(const KernelFrame &frame) {
    packedRhs = frame.scratch;
    packedLhs = b.offset(frame.scratch, b.getI8Type(), b.index(rt::kPackingBytes / 2));
    std::array<int64_t, 3> tasks = {lhsBatch.getSize(), llvm::divideCeilSigned(m, runRows),
                                    llvm::divideCeilSigned(n, blockColumns)};
    b.loop(frame.begin, frame.end, 1, [&](Value task) {
      SmallVector<Value> at = scalar::delinearize(b, task, tasks);
      lhs = b.offset(frame.operands[0], element, lhsBatch.getPosition(b, at[0]));
      rhs = b.offset(frame.operands[1], element, rhsBatch.getPosition(b, at[0]));
      out = b.offset(frame.operands[2], element, b.mul(at[0], m * n));
      emitTask(frame, getRange(b.mul(at[1], runRows), runRows, m),
               getRange(b.mul(at[2], blockColumns), blockColumns, n));
    });
    return {countElements(tasks),
            static_cast<double>(tasks[0] * m * n) * static_cast<double>(k) / 4};
  }

private:
  static constexpr int64_t kTileRows = 6, kUnrolledSteps = 4;
  static constexpr int64_t kPrefetchedSteps = 12, kPrefetchedRows = 2;
  static constexpr int64_t kSlabRowBytes = 2048;
  /// Half the least L2 cache of the chips that have 512-bit vectors, and of most others.
  static constexpr int64_t kWideBlockBytes = 512 << 10, kBlockBytes = 256 << 10;
  static_assert(kWideBlockBytes <= rt::kPackingBytes / 2);
  /// A longer run packs the right operand less often, and a shorter one gives more tasks.
  static constexpr int64_t kLongRun = 1020, kShortRun = 192, kEnoughTasks = 4;

  struct Range {
    Value begin, end;
  };

  /// The size of equal parts of `total`, each at most `most`, rounded up to a multiple of `unit`.
  static int64_t splitEvenly(int64_t total, int64_t most, int64_t unit) {
    int64_t parts = llvm::divideCeilSigned(total, most);
    return llvm::divideCeilSigned(llvm::divideCeilSigned(total, parts), unit) * unit;
  }

  Range getRange(Value begin, int64_t size, int64_t limit) {
    return {begin, b.min(b.add(begin, size), limit)};
  }

  /// The packed left operand keeps the direction that is contiguous in memory. Packed rows are a
  /// little apart, so that they use different cache sets.
  Value getPackedPosition(int64_t row, Value depth) {
    return rows.isContiguous() ? b.add(b.mul(depth, llvm::PowerOf2Ceil(tileRows)), row)
                               : b.add(depth, row * (slabDepth + 64 / bytes));
  }

  /// The runtime can stop a kernel only between tasks, and a deep one is long.
  void emitTask(const KernelFrame &frame, Range run, Range block) {
    constexpr int64_t kManySlabs = 64;
    b.loop(b.index(0), b.index(k), slabDepth, [&](Value slabStart) {
      auto emit = [&] { emitSlab(run, block, getRange(slabStart, slabDepth, k)); };
      k / slabDepth >= kManySlabs ? b.branch(frame.askToGoOn(), emit) : emit();
    });
  }

  void emitSlab(Range run, Range block, Range slab) {
    packRhs(slab, block);
    b.loop(run.begin, run.end, tileRows, [&](Value row) {
      packLhs(row, slab);
      b.loop(block.begin, block.end, tileColumns, [&](Value column) {
        Value panel = b.offset(packedRhs, element, b.mul(b.sub(column, block.begin), slabDepth));
        prefetchTile(row, column);
        storeTile(sumTile(panel, slab, getRowsToPrefetch(row, b.sub(column, block.begin))), row,
                  column, slab);
      });
    });
  }

  /// `width` elements of `side` from `first` on, in a walk by `step`. Those past its end are zero.
  Value loadRun(Value base, const Side &side, Value first, int64_t width, int64_t step) {
    auto type = VectorType::get(width, element);
    Value indices = b.ramp(first, 1, width);
    Value mask = side.getSize() % step ? b.less(indices, side.getSize()) : Value();
    return side.isContiguous() ? b.load(type, base, first, mask)
                               : b.gather(type, base, side.getPosition(b, indices), mask);
  }

  void packRhs(Range slab, Range block) {
    auto pack = [&](Value depth, Value column) {
      Value base = b.offset(rhs, element, rhsDepth.getPosition(b, depth));
      Value position = b.add(b.mul(b.sub(column, block.begin), slabDepth),
                             b.mul(b.sub(depth, slab.begin), tileColumns));
      if (columns.isContiguous())
        prefetchRow(rhs, b.add(rhsDepth.getPosition(b, b.add(depth, kPrefetchedRows)), column));
      for (int64_t skip = 0; skip < tileColumns; skip += lanes)
        b.store(loadRun(base, columns, b.add(column, skip), lanes, tileColumns), packedRhs,
                b.add(position, skip));
    };
    // Follow the operand's memory.
    if (rhsDepth.isContiguous())
      packTransposedRhs(slab, block);
    else if (columns.isContiguous())
      b.loop(slab.begin, slab.end, 1, [&](Value depth) {
        b.loop(block.begin, block.end, tileColumns, [&](Value column) { pack(depth, column); });
      });
    else
      b.loop(block.begin, block.end, tileColumns, [&](Value column) {
        b.loop(slab.begin, slab.end, 1, [&](Value depth) { pack(depth, column); });
      });
  }

  /// Each round of interleaving rotates the bits of an element's place in the square by one.
  SmallVector<Value> transpose(SmallVector<Value> square) {
    for (int64_t done = 1; done < lanes; done *= 2)
      square = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t line) {
        return b.interleave(square[line / 2], square[line / 2 + lanes / 2], line % 2 * lanes,
                            lanes);
      });
    return square;
  }

  /// Past the last column it packs that column again. Those sums are never stored.
  void packTransposedRhs(Range slab, Range block) {
    b.loop(block.begin, block.end, tileColumns, [&](Value column) {
      Value panel = b.offset(packedRhs, element, b.mul(b.sub(column, block.begin), slabDepth));
      b.loop(b.index(0), b.index(tileColumns), lanes, [&](Value within) {
        auto bases = getLineStarts(rhs, columns, b.add(column, within), lanes);
        b.loop(slab.begin, slab.end, lanes, [&](Value depth) {
          auto square = llvm::map_to_vector(
              bases, [&](Value base) { return loadRun(base, rhsDepth, depth, lanes, lanes); });
          Value corner = b.add(b.mul(b.sub(depth, slab.begin), tileColumns), within);
          for (auto [step, line] : llvm::enumerate(transpose(square)))
            b.store(line, panel, b.add(corner, static_cast<int64_t>(step) * tileColumns));
        });
      });
    });
  }

  SmallVector<Value> getLineStarts(Value matrix, const Side &side, Value first, int64_t count) {
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t line) {
      Value index = b.min(b.add(first, line), side.getSize() - 1);
      return b.offset(matrix, element, side.getPosition(b, index));
    });
  }

  /// Past the last row it packs that row again, or zeros. Those sums are never stored.
  void packLhs(Value firstRow, Range slab) {
    if (rows.isContiguous())
      return b.loop(slab.begin, slab.end, 1, [&](Value depth) {
        Value base = b.offset(lhs, element, lhsDepth.getPosition(b, depth));
        b.store(loadRun(base, rows, firstRow, tileRows, tileRows), packedLhs,
                getPackedPosition(0, b.sub(depth, slab.begin)));
      });
    auto bases = getLineStarts(lhs, rows, firstRow, tileRows);
    b.loop(slab.begin, slab.end, lanes, [&](Value depth) {
      for (auto [row, base] : llvm::enumerate(bases))
        b.store(loadRun(base, lhsDepth, depth, lanes, lanes), packedLhs,
                getPackedPosition(static_cast<int64_t>(row), b.sub(depth, slab.begin)));
    });
  }

  /// As wide as a tile.
  void prefetchRow(Value buffer, Value position) {
    for (int64_t skip = 0; skip < tileColumns; skip += 64 / bytes)
      b.prefetch(buffer, element, b.add(position, skip));
  }

  void prefetchTile(Value firstRow, Value column) {
    for (int64_t row : llvm::seq(tileRows))
      prefetchRow(out, b.add(b.add(b.mul(firstRow, n), column), row * n));
  }

  /// The next tile's rows of the left operand are shared out among the panels. In one burst their
  /// prefetches would stall as long as their loads.
  SmallVector<Value> getRowsToPrefetch(Value firstRow, Value columnInBlock) {
    if (!lhsDepth.isContiguous() || m <= tileRows)
      return {};
    int64_t share = llvm::divideCeilSigned(tileRows, blockColumns / tileColumns);
    Value panel = arith::DivUIOp::create(b, columnInBlock, b.index(tileColumns));
    Value row = b.min(b.mul(panel, share), tileRows - share);
    return getLineStarts(lhs, rows, b.add(b.add(firstRow, tileRows), row), share);
  }

  /// Row by row, a register at a time: LLVM carries a vector of three registers lane by lane.
  SmallVector<Value> sumTile(Value panel, Range slab, ArrayRef<Value> nextRows) {
    auto type = VectorType::get(lanes, element);
    int64_t vectors = tileColumns / lanes;
    SmallVector<Value> zeros(tileRows * vectors, scalar::real(b, type, 0));
    int64_t unrolled = std::gcd(std::gcd(k, slabDepth), kUnrolledSteps);
    Value depth = b.sub(slab.end, slab.begin);
    return b.fold(b.index(0), depth, unrolled, zeros, [&](Value first, ValueRange before) {
      for (Value row : nextRows)
        b.prefetch(row, element, b.add(slab.begin, first));
      SmallVector<Value> sums(before);
      for (int64_t done : llvm::seq(unrolled)) {
        Value step = b.add(first, done), position = b.mul(step, tileColumns);
        prefetchRow(panel, b.add(position, kPrefetchedSteps * tileColumns));
        auto rights = llvm::map_to_vector(llvm::seq(vectors), [&](int64_t nth) {
          return b.load(type, panel, b.add(position, nth * lanes));
        });
        Value *sum = sums.begin();
        for (int64_t row : llvm::seq(tileRows)) {
          Value left = b.splat(b.load(element, packedLhs, getPackedPosition(row, step)), lanes);
          for (Value right : rights) {
            *sum = vector::FMAOp::create(b, left, right, *sum);
            ++sum;
          }
        }
      }
      return sums;
    });
  }

  void storeTile(ValueRange sums, Value firstRow, Value column, Range slab) {
    auto storeRow = [&](int64_t row, bool isMasked, bool addsUp) {
      for (int64_t skip = 0; skip < tileColumns; skip += lanes) {
        Value first = b.add(column, skip), sum = sums[(row * tileColumns + skip) / lanes];
        Value position = b.add(b.add(b.mul(firstRow, n), first), row * n);
        Value mask = isMasked ? b.less(b.ramp(first, 1, lanes), n) : Value();
        if (addsUp)
          sum = arith::AddFOp::create(b, b.load(sum.getType(), out, position, mask), sum);
        b.store(sum, out, position, mask);
      }
    };
    auto storeRows = [&](bool isMasked, bool addsUp) {
      for (int64_t row : llvm::seq(tileRows)) {
        if (m % tileRows != 0 && row >= m % tileRows)
          b.branch(b.less(firstRow, m - row), [&] { storeRow(row, isMasked, addsUp); });
        else
          storeRow(row, isMasked, addsUp);
      }
    };
    auto storeColumns = [&](bool isMasked) {
      if (k <= slabDepth)
        return storeRows(isMasked, false);
      b.branch(
          b.less(slab.begin, 1), [&] { storeRows(isMasked, false); },
          [&] { storeRows(isMasked, true); });
    };
    if (n % tileColumns == 0)
      return storeColumns(false);
    // Masked stores are slow on some chips, so only the last panel uses them.
    b.branch(
        b.less(column, n - tileColumns), [&] { storeColumns(false); }, [&] { storeColumns(true); });
  }

  CodeBuilder &b;
  Type element;
  Side lhsBatch, rhsBatch, rows, columns, lhsDepth, rhsDepth;
  int64_t m, n, k, bytes, lanes;
  int64_t tileRows, tileColumns, slabDepth, blockColumns, runRows;
  /// The matrices of the current task.
  Value lhs, rhs, out;
  Value packedLhs, packedRhs;
};

} // namespace

KernelSize emitMatmul(CodeBuilder &b, kernel::MatmulOp op, const KernelFrame &frame,
                      VectorUnit unit) {
  return MatmulEmitter(b, op, unit).emit(frame);
}

} // namespace vmesh::cpu
