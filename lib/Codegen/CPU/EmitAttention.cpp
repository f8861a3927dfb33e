//===- EmitAttention.cpp - Attention and its gradient, a tile of scores at a time ===//
//
// The online softmax of Milakov and Gimelshein, as in FlashAttention: the scores exist only for a
// panel of queries and a block of keys, and the gradient computes them again. The lanes of a vector
// are queries. So a row's maximum and sum need no step across lanes, keys and values are read as
// they lie, and only the queries and the results are transposed, once each.
//
//===----------------------------------------------------------------------===//

#include "TileProduct.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Runtime/Abi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace vmesh::cpu {
namespace {

enum Group : uint8_t { Batch, Queries, Keys, Width, ValueWidth };

/// A row-major matrix in the scratch memory.
struct Matrix {
  Value pointer;
  int64_t stride = 0;
  bool holdsBf16 = false;

  /// The same, for copies of the elements of `source`.
  Matrix of(const Source &source) const {
    return {pointer, stride, source.inputs[0].element.isBF16()};
  }
};

/// A query, a key or a value, or the gradient of the result.
struct Operand {
  Source source;
  Group width;
  int64_t size;
};

class AttentionEmitter {
public:
  AttentionEmitter(CodeBuilder &b, kernel::AttentionOp op, const KernelFrame &frame,
                   VectorUnit unit)
      : b(b), op(op), frame(frame), unit(unit), element(getElementType(op.getOutputs().front())),
        batch(countElements(op.getSizes().drop_back(4))), queries(op.getSizes().take_back(4)[0]),
        keys(op.getSizes().take_back(4)[1]), tile(unit, element, INT64_MAX, queries),
        panelQueries(tile.getColumns()),
        blockQueries(splitEvenly(queries, getMostQueries(), panelQueries)),
        blockKeys(splitEvenly(keys, kBlockKeys, kKeyUnit)) {
    SmallVector<Layout> layouts = kernel::toLayouts(op.getLayouts());
    std::array<int64_t, 5> counts = {std::ssize(op.getSizes()) - 4, 1, 1, 1, 1};
    for (auto [buffer, pointer, layout] : llvm::zip(op.getOperands(), frame.operands, layouts)) {
      Source &source = sources.emplace_back();
      source.addInput(b, getElementType(buffer), pointer, layout, op.getSizes(), counts);
      source.compute = [this](ValueRange x) { return toScore(x[0]); };
    }
  }

  KernelSize emit() {
    int64_t blocks = op.getSaved().empty() ? llvm::divideCeilSigned(queries, blockQueries) : 1;
    b.loop(frame.begin, frame.end, 1, [&](Value task) {
      SmallVector<Value> at = scalar::delinearize(b, task, {batch, blocks});
      startTask(at[0]);
      op.getSaved().empty() ? emitForward(b.mul(at[1], blockQueries)) : emitBackward();
    });
    assert(used <= rt::kScratchBytes && "the verifier bounds the widths");
    return {batch * blocks, static_cast<double>(batch * queries) *
                                static_cast<double>(keys * (query.size + value.size)) / 4};
  }

private:
  /// The keys and values of a block are copied once for all of these queries.
  static constexpr int64_t kBlockQueries = 256;
  /// A block's scores stay in the L1 cache. Its keys are whole tiles, vectors and random counters.
  static constexpr int64_t kBlockKeys = 96, kKeyUnit = 48;

  /// The gradient keeps three copies of a block of queries, and two of that of the result.
  int64_t getMostQueries() {
    constexpr int64_t kMostBytes = 2 << 20;
    int64_t fitting = kMostBytes / tile.bytes / (3 * llvm::sum_of(op.getSizes().take_back(2)));
    return std::max(std::min(kBlockQueries, fitting) / panelQueries, int64_t{1}) * panelQueries;
  }

  //===--------------------------------------------------------------------===//
  // Memory
  //===--------------------------------------------------------------------===//

  void startTask(Value example) {
    for (Source &source : sources)
      source = source.at(b, Batch, example);
    ArrayRef<int64_t> widths = op.getSizes().take_back(2);
    query = {sources[0], Width, widths[0]};
    key = {sources[1], Width, widths[0]};
    value = {sources[2], ValueWidth, widths[1]};
    size_t next = 3 + op.getSaved().size();
    for (auto [given, source] : {std::pair(Value(op.getMask()), &mask),
                                 {op.getLimits(), &limits},
                                 {op.getSeeds(), &seeds}})
      *source = given ? &sources[next++] : nullptr;
    std::array<int64_t, 3> lengths = {queries * value.size, queries, queries};
    if (!op.getSaved().empty())
      lengths = {queries * query.size, keys * key.size, keys * value.size};
    for (auto [output, pointer, length] :
         llvm::zip_equal(outputs, ArrayRef(frame.operands).take_back(3), lengths))
      output = b.offset(pointer, element, b.mul(example, length));

    stagedKeys = allocate(blockKeys + 1, getPadded(key)).of(key.source);
    stagedValues = allocate(blockKeys + 1, getPadded(value)).of(value.source);
    scores = allocate(blockKeys, panelQueries);
    if (mask)
      bias = allocate(blockKeys, panelQueries);
    if (seeds)
      kept = allocate(blockKeys, panelQueries);
  }

  Matrix allocate(int64_t rows, int64_t stride) {
    int64_t start = std::exchange(used, used + llvm::alignTo(rows * stride * tile.bytes, 64));
    return {b.offset(frame.scratch, b.getI8Type(), b.index(start)), stride};
  }

  /// The tile whose vectors run along an operand's width.
  RegisterTile getWideTile(const Operand &operand) const {
    return {unit, element, INT64_MAX, operand.size};
  }
  int64_t getPadded(const Operand &operand) const {
    return llvm::alignTo(operand.size, getWideTile(operand).getColumns());
  }
  /// The rows of a panel that has one for each index of the width, in whole tiles and vectors.
  int64_t countRows(const Operand &operand) const {
    return llvm::alignTo(llvm::alignTo(operand.size, tile.rows), tile.lanes);
  }

  /// A panel for each run of a block's queries, one after the other.
  Matrix allocatePanels(int64_t rows) {
    return allocate(blockQueries / panelQueries * rows, panelQueries);
  }
  Matrix getPanel(Matrix panels, int64_t rows, Value within) {
    return {b.offset(panels.pointer, element, b.mul(within, rows)), panels.stride,
            panels.holdsBf16};
  }

  Value locate(Matrix matrix, Value row, Value column) {
    return b.add(b.mul(row, matrix.stride), column);
  }
  Value get(Matrix matrix, Value row, int64_t nth) {
    return b.load(tile.getType(), matrix.pointer, locate(matrix, row, b.index(nth * tile.lanes)));
  }
  void set(Matrix matrix, Value row, int64_t nth, Value vector) {
    b.store(vector, matrix.pointer, locate(matrix, row, b.index(nth * tile.lanes)));
  }
  void fill(Value pointer, int64_t count, double number) {
    Side all(count, 1);
    b.loop(b.index(0), b.index(count), tile.lanes, [&](Value first) {
      Run(b, all, first, tile.lanes, count % tile.lanes ? b.index(count) : Value())
          .store(real(number), pointer);
    });
  }

  /// Copies the rows `range` of an operand, as they are.
  void stage(const Operand &operand, Group tokens, Range range, Matrix target) {
    RegisterTile wide = getWideTile(operand);
    b.loop(b.index(0), b.index(operand.size), wide.getColumns(), [&](Value first) {
      wide.pack(b, operand.source, tokens, range, operand.width, first,
                b.offset(target.pointer, element, first), target.stride);
    });
  }

  /// Copies a panel of queries, transposed.
  void stagePanel(const Operand &operand, Value first, Matrix panel) {
    tile.pack(b, operand.source, operand.width, {b.index(0), b.index(operand.size)}, Queries, first,
              panel.pointer);
  }

  /// The reverse of that, into a row-major output.
  void storePanel(Matrix panel, Value first, int64_t width, Value output, Value factors) {
    b.loop(b.index(0), b.min(b.sub(b.index(queries), first), panelQueries), tile.lanes,
           [&](Value within) {
             b.loop(b.index(0), b.index(width), tile.lanes, [&](Value column) {
               auto square = llvm::map_to_vector(llvm::seq(tile.lanes), [&](int64_t row) {
                 Value sums = b.load(tile.getType(), panel.pointer,
                                     locate(panel, b.add(column, row), within));
                 return factors ? mul(sums, b.load(tile.getType(), factors, within)) : sums;
               });
               Value mask =
                   width % tile.lanes ? b.less(b.ramp(column, 1, tile.lanes), width) : Value();
               for (auto [row, vector] : llvm::enumerate(b.transpose(square))) {
                 Value index = b.add(b.add(first, within), static_cast<int64_t>(row));
                 auto store = [&, vector = vector] {
                   b.store(vector, output, b.add(b.mul(index, width), column), mask);
                 };
                 queries % tile.lanes ? b.branch(b.less(index, queries), store) : store();
               }
             });
           });
  }

  /// One for each query of vector `nth` of the panel from `first` on.
  Value readPerQuery(const Source &source, Value first, int64_t nth) {
    Value end = queries % panelQueries ? b.index(queries) : Value();
    return source.read(b, Queries, b.add(first, nth * tile.lanes), tile.lanes, end)[0];
  }

  //===--------------------------------------------------------------------===//
  // Arithmetic
  //===--------------------------------------------------------------------===//

  Value real(double number) { return scalar::real(b, tile.getType(), number); }
  Value add(Value x, Value y) { return arith::AddFOp::create(b, x, y); }
  Value sub(Value x, Value y) { return arith::SubFOp::create(b, x, y); }
  Value mul(Value x, Value y) { return arith::MulFOp::create(b, x, y); }
  /// A weight that is lost beside the greatest is zero. Its products would be subnormal, which
  /// costs some chips a hundred cycles each.
  Value exp(Value x) {
    Value least = real(tile.bytes == 4 ? -50 : -500);
    Value isLost = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, x, least);
    return select(isLost, real(0), math::ExpOp::create(b, select(isLost, least, x)));
  }
  Value select(Value condition, Value x, Value y) {
    return arith::SelectOp::create(b, condition, x, y);
  }
  Value equals(Value x, double number) {
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x, real(number));
  }
  Value getScale() { return real(op.getScale().convertToDouble()); }

  /// A stored vector in the type of the sums. A boolean is what it adds to a score.
  Value toScore(Value stored) {
    if (getElementTypeOrSelf(stored).isInteger())
      return select(arith::CmpIOp::create(b, arith::CmpIPredicate::ne, stored,
                                          scalar::integer(b, stored.getType(), 0)),
                    real(0), real(-HUGE_VAL));
    return stored.getType() == tile.getType() ? stored
                                              : arith::ExtFOp::create(b, tile.getType(), stored);
  }

  /// How many a loop takes, and the most that it can.
  struct Extent {
    Value count;
    int64_t most;
  };
  Extent ofKeys(Value count) const { return {count, blockKeys}; }
  Extent ofWidth(int64_t width) { return {b.index(width), width}; }

  /// Gives `use` each vector of `left * right`, for `rows` and perhaps the rest of their last tile.
  void multiply(const RegisterTile &by, Extent rows, Extent depth, Matrix left, bool isTransposed,
                Matrix right, function_ref<void(Value row, ValueRange vectors)> use) {
    // Below this depth the tiles are mostly zeros, and packing costs more than they save.
    constexpr int64_t kLeastDepth = 32;
    if (unit.bf16 == Bf16Unit::Tiles && depth.most >= kLeastDepth &&
        (left.holdsBf16 || right.holdsBf16)) {
      int64_t bytes = countTileProductBytes(by.getColumns(), depth.most);
      return multiplyInTiles(b, unit,
                             {left.pointer, rows.most, isTransposed ? 1 : left.stride,
                              isTransposed ? left.stride : 1, left.holdsBf16},
                             {right.pointer, by.getColumns(), 1, right.stride, right.holdsBf16},
                             rows.count, depth.count, depth.most,
                             allocate(1, bytes / tile.bytes).pointer, use);
    }
    b.loop(b.index(0), rows.count, by.rows, [&](Value first) {
      SmallVector<Value> sums = by.sum(
          b, depth.count, 1,
          [&](int64_t nth, Value step) {
            Value row = b.add(first, nth);
            return b.load(element, left.pointer,
                          isTransposed ? locate(left, step, row) : locate(left, row, step));
          },
          [&](Value step, int64_t nth) { return get(right, step, nth); });
      for (int64_t row : llvm::seq(by.rows))
        use(b.add(first, row), ValueRange(sums).slice(row * by.vectors, by.vectors));
    });
  }

  /// Each of `count` keys or values, times each query of a panel.
  void multiplyByPanel(Matrix rows, Value count, int64_t width, Matrix panel, Matrix product) {
    multiply(tile, ofKeys(count), ofWidth(width), rows, /*isTransposed=*/false, panel,
             [&](Value row, ValueRange sums) {
               for (auto [nth, sum] : llvm::enumerate(sums))
                 set(product, row, static_cast<int64_t>(nth), sum);
             });
  }

  /// Adds `count` keys or values, each times its row of `weights`, to a panel that is first
  /// multiplied by `factors`, if there are any.
  void addToPanel(Matrix rows, Value count, int64_t width, Matrix weights, Matrix panel,
                  ValueRange factors) {
    multiply(tile, ofWidth(width), ofKeys(count), rows, /*isTransposed=*/true, weights,
             [&](Value row, ValueRange sums) {
               for (int64_t nth : llvm::seq(tile.vectors)) {
                 Value old = get(panel, row, nth);
                 set(panel, row, nth,
                     add(factors.empty() ? old : mul(old, factors[nth]), sums[nth]));
               }
             });
  }

  //===--------------------------------------------------------------------===//
  // Scores
  //===--------------------------------------------------------------------===//

  /// A panel of queries, and the keys of one block that any of them sees.
  struct Tile {
    /// The first query, and where it stands in its block.
    Value first, within;
    Value firstKey, count;
    /// For each vector: the keys of the block that each query sees, as i32.
    SmallVector<Value, 4> seen;
  };

  SmallVector<Value, 4> countSeen(Value first) {
    return llvm::map_to_vector<4>(llvm::seq(tile.vectors), [&](int64_t nth) -> Value {
      auto type = VectorType::get(tile.lanes, b.getI64Type());
      Value seen = arith::MaxSIOp::create(b, b.min(readPerQuery(*limits, first, nth), keys),
                                          scalar::integer(b, type, 0));
      return arith::TruncIOp::create(b, type.clone(b.getI32Type()), seen);
    });
  }

  Value findGreatest(ArrayRef<Value> vectors) {
    Value greatest = vectors.front();
    for (Value vector : vectors.drop_front())
      greatest = arith::MaxSIOp::create(b, greatest, vector);
    return arith::ExtSIOp::create(
        b, b.getI64Type(), vector::ReductionOp::create(b, vector::CombiningKind::MAXSI, greatest));
  }

  void forEachPanel(Value block, function_ref<void(Value first, Value within)> emit) {
    b.loop(block, b.min(b.add(block, blockQueries), queries), panelQueries,
           [&](Value first) { emit(first, b.sub(first, block)); });
  }

  /// Leaves out the tiles in which no query sees a key. `scores` has the products of the others.
  void forEachTile(Value block, Matrix queryPanels, function_ref<void(const Tile &)> emit) {
    Value end = b.index(keys);
    if (limits)
      end = b.fold(block, b.min(b.add(block, blockQueries), queries), panelQueries, b.index(0),
                   [&](Value first, ValueRange most) -> SmallVector<Value> {
                     return {arith::MaxSIOp::create(b, most[0], findGreatest(countSeen(first)))};
                   })[0];
    b.loop(b.index(0), end, blockKeys, [&](Value firstKey) {
      Range range{firstKey, b.min(b.add(firstKey, blockKeys), keys)};
      stage(key, Keys, range, stagedKeys);
      stage(value, Keys, range, stagedValues);
      forEachPanel(block, [&](Value first, Value within) {
        Tile t{first, within, firstKey, b.sub(range.end, firstKey), {}};
        if (limits) {
          Value start = b.splat(arith::TruncIOp::create(b, b.getI32Type(), firstKey), tile.lanes);
          t.seen = llvm::map_to_vector<4>(countSeen(first),
                                          [&](Value seen) { return b.sub(seen, start); });
          t.count = b.min(t.count, findGreatest(t.seen));
        }
        b.branch(b.less(b.index(0), t.count), [&] {
          multiplyByPanel(stagedKeys, t.count, key.size,
                          getPanel(queryPanels, countRows(query), within), scores);
          if (mask)
            tile.pack(b, *mask, Keys, {firstKey, b.add(firstKey, t.count)}, Queries, first,
                      bias.pointer);
          if (seeds)
            drawKept(t);
          emit(t);
        });
      });
    });
  }

  Value getScore(const Tile &t, Value row, int64_t nth) {
    Value score = mul(get(scores, row, nth), getScale());
    if (mask)
      score = add(score, get(bias, row, nth));
    if (!limits)
      return score;
    return select(b.less(arith::TruncIOp::create(b, b.getI32Type(), row), t.seen[nth]), score,
                  real(-HUGE_VAL));
  }

  /// What dropout multiplies each weight by. One counter of the generator serves four keys.
  void drawKept(const Tile &t) {
    constexpr int64_t kWords = 4;
    double p = op.getDropout().convertToDouble();
    auto words = VectorType::get(tile.lanes, b.getI32Type());
    b.loop(b.index(0), b.index(panelQueries), tile.lanes, [&](Value within) {
      Value own = readPerQuery(*seeds, b.add(t.first, within), 0);
      b.loop(b.index(0), t.count, kWords, [&](Value row) {
        Value counter = arith::DivUIOp::create(b, b.add(t.firstKey, row), b.index(kWords));
        for (auto [nth, word] :
             llvm::enumerate(scalar::randomWords(b, own, b.splat(counter, tile.lanes)))) {
          Value bits = arith::ShRUIOp::create(b, arith::TruncIOp::create(b, words, word),
                                              scalar::integer(b, words, 8));
          Value factor =
              select(b.less(bits, scalar::getDropoutThreshold(p)), real(0), real(1 / (1 - p)));
          b.store(factor, kept.pointer,
                  locate(kept, b.add(row, static_cast<int64_t>(nth)), within));
        }
      });
    });
  }

  Value dropOut(Value weights, Value row, int64_t nth) {
    return seeds ? mul(weights, get(kept, row, nth)) : weights;
  }

  /// Runs `step` on each vector of each row, with one value for each vector that it carries along.
  SmallVector<Value> foldRows(Value count, ValueRange initial,
                              function_ref<Value(Value row, int64_t nth, Value carried)> step) {
    return b.fold(b.index(0), count, 1, initial, [&](Value row, ValueRange carried) {
      return llvm::map_to_vector(llvm::seq(tile.vectors),
                                 [&](int64_t nth) { return step(row, nth, carried[nth]); });
    });
  }

  //===--------------------------------------------------------------------===//
  // The two directions
  //===--------------------------------------------------------------------===//

  /// Each query keeps the greatest score so far, and its sums relative to that.
  void emitForward(Value block) {
    Matrix queryPanels = allocatePanels(countRows(query)).of(query.source);
    Matrix sums = allocatePanels(countRows(value));
    Matrix peaks = allocatePanels(1), totals = allocatePanels(1);
    forEachPanel(block, [&](Value first, Value within) {
      stagePanel(query, first, getPanel(queryPanels, countRows(query), within));
    });
    fill(sums.pointer, blockQueries * countRows(value), 0);
    fill(peaks.pointer, blockQueries, -HUGE_VAL);
    fill(totals.pointer, blockQueries, 0);
    Value zero = b.index(0);
    auto orZero = [&](Value peak) { return select(equals(peak, -HUGE_VAL), real(0), peak); };

    forEachTile(block, queryPanels, [&](const Tile &t) {
      Matrix peak = getPanel(peaks, 1, t.within), total = getPanel(totals, 1, t.within);
      auto before = llvm::map_to_vector(llvm::seq(tile.vectors),
                                        [&](int64_t nth) { return get(peak, zero, nth); });
      // A NaN is passed over here, and spoils the total.
      SmallVector<Value> greatest =
          foldRows(t.count, before, [&](Value row, int64_t nth, Value most) {
            Value score = getScore(t, row, nth);
            set(scores, row, nth, score);
            return select(arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, score, most), score,
                          most);
          });
      SmallVector<Value> shifts = llvm::map_to_vector(greatest, orZero), factors;
      SmallVector<Value> added = foldRows(t.count, SmallVector<Value>(tile.vectors, real(0)),
                                          [&](Value row, int64_t nth, Value sum) {
                                            Value weight =
                                                exp(sub(get(scores, row, nth), shifts[nth]));
                                            set(scores, row, nth, dropOut(weight, row, nth));
                                            return add(sum, weight);
                                          });
      for (int64_t nth : llvm::seq(tile.vectors)) {
        factors.push_back(exp(sub(before[nth], shifts[nth])));
        set(peak, zero, nth, greatest[nth]);
        set(total, zero, nth, add(mul(get(total, zero, nth), factors[nth]), added[nth]));
      }
      addToPanel(stagedValues, t.count, value.size, scores,
                 getPanel(sums, countRows(value), t.within), factors);
    });

    Side all(queries, 1);
    b.loop(block, b.min(b.add(block, blockQueries), queries), tile.lanes, [&](Value first) {
      Value within = b.sub(first, block), total = b.load(tile.getType(), totals.pointer, within);
      total = select(equals(total, 0), real(1), total);
      Run run(b, all, first, tile.lanes, queries % tile.lanes ? b.index(queries) : Value());
      run.store(orZero(b.load(tile.getType(), peaks.pointer, within)), outputs[1]);
      run.store(math::LogOp::create(b, total), outputs[2]);
      b.store(arith::DivFOp::create(b, real(1), total), totals.pointer, within);
    });
    forEachPanel(block, [&](Value first, Value within) {
      storePanel(getPanel(sums, countRows(value), within), first, value.size, outputs[0],
                 getPanel(totals, 1, within).pointer);
    });
  }

  /// Adds a panel's queries, or their results' gradients, each times its column of `weights`, to
  /// the gradients of a tile's keys or values.
  void addToRows(const Tile &t, Matrix weights, const Operand &operand, Matrix staged,
                 Value output) {
    RegisterTile wide = getWideTile(operand);
    Side line(operand.size, 1);
    Value depth = b.min(b.sub(b.index(queries), t.first), panelQueries);
    Value end = operand.size % wide.getColumns() ? b.index(operand.size) : Value();
    b.loop(b.index(0), b.index(operand.size), wide.getColumns(), [&](Value column) {
      Matrix right{b.offset(staged.pointer, element, locate(staged, t.within, column)),
                   staged.stride, staged.holdsBf16};
      multiply(wide, ofKeys(t.count), {depth, panelQueries}, weights, /*isTransposed=*/false, right,
               [&](Value row, ValueRange sums) {
                 b.branch(b.less(row, t.count), [&] {
                   Value target =
                       b.offset(output, element, b.mul(b.add(t.firstKey, row), operand.size));
                   for (auto [nth, sum] : llvm::enumerate(sums)) {
                     Run run(b, line, b.add(column, static_cast<int64_t>(nth) * wide.lanes),
                             wide.lanes, end);
                     run.store(add(run.load(element, target), sum), target);
                   }
                 });
               });
    });
  }

  /// Every query adds to the gradient of every key, so a task is one whole matrix of the batch.
  void emitBackward() {
    Operand gradient{sources[3], ValueWidth, value.size};
    Matrix queryPanels = allocatePanels(countRows(query)).of(query.source);
    Matrix sums = allocatePanels(countRows(query));
    Matrix gradientPanels = allocatePanels(countRows(gradient)).of(gradient.source);
    Matrix slopes = allocate(blockKeys, panelQueries);
    Matrix stagedQueries = allocate(blockQueries, getPadded(query)).of(query.source);
    Matrix stagedGradients = allocate(blockQueries, getPadded(gradient)).of(gradient.source);
    fill(outputs[1], keys * key.size, 0);
    fill(outputs[2], keys * value.size, 0);

    auto emitTile = [&](const Tile &t) {
      multiplyByPanel(stagedValues, t.count, value.size,
                      getPanel(gradientPanels, countRows(gradient), t.within), slopes);
      auto readSaved = [&](size_t which) {
        return llvm::map_to_vector(llvm::seq(tile.vectors), [&](int64_t nth) {
          return toScore(readPerQuery(sources[which], t.first, nth));
        });
      };
      SmallVector<Value> peak = readSaved(4), logTotal = readSaved(5), delta = readSaved(6);
      b.loop(b.index(0), t.count, 1, [&](Value row) {
        for (int64_t nth : llvm::seq(tile.vectors)) {
          Value weight = exp(sub(sub(getScore(t, row, nth), peak[nth]), logTotal[nth]));
          Value pull = sub(dropOut(get(slopes, row, nth), row, nth), delta[nth]);
          set(slopes, row, nth, mul(mul(weight, pull), getScale()));
          set(scores, row, nth, dropOut(weight, row, nth));
        }
      });
      addToPanel(stagedKeys, t.count, key.size, slopes, getPanel(sums, countRows(query), t.within),
                 {});
      addToRows(t, slopes, query, stagedQueries, outputs[1]);
      addToRows(t, scores, gradient, stagedGradients, outputs[2]);
    };
    b.loop(b.index(0), b.index(queries), blockQueries, [&](Value block) {
      b.branch(frame.askToGoOn(), [&] {
        Range range{block, b.min(b.add(block, blockQueries), queries)};
        stage(query, Queries, range, stagedQueries);
        stage(gradient, Queries, range, stagedGradients);
        forEachPanel(block, [&](Value first, Value within) {
          stagePanel(query, first, getPanel(queryPanels, countRows(query), within));
          stagePanel(gradient, first, getPanel(gradientPanels, countRows(gradient), within));
        });
        fill(sums.pointer, blockQueries * countRows(query), 0);
        forEachTile(block, queryPanels, emitTile);
        forEachPanel(block, [&](Value first, Value within) {
          storePanel(getPanel(sums, countRows(query), within), first, query.size, outputs[0],
                     nullptr);
        });
      });
    });
  }

  CodeBuilder &b;
  kernel::AttentionOp op;
  const KernelFrame &frame;
  VectorUnit unit;
  Type element;
  int64_t batch, queries, keys;
  /// Its vectors run along the queries.
  RegisterTile tile;
  int64_t panelQueries, blockQueries, blockKeys;
  /// The bytes of the scratch memory that have been given out.
  int64_t used = 0;

  /// Within a task, the batch is fixed.
  SmallVector<Source, 0> sources;
  Operand query, key, value;
  const Source *mask = nullptr, *limits = nullptr, *seeds = nullptr;
  std::array<Value, 3> outputs;
  /// Each has a row for each key of a block.
  Matrix stagedKeys, stagedValues, scores, bias, kept;
};

} // namespace

KernelSize emitAttention(CodeBuilder &b, kernel::AttentionOp op, const KernelFrame &frame,
                         VectorUnit unit) {
  return AttentionEmitter(b, op, frame, unit).emit();
}

} // namespace vmesh::cpu
