//===- EmitDots.cpp - A matrix product as dot products, with no packing ---===//
//
// If both operands lie along the depth, packing must transpose one, which a few lines of the other
// do not repay. So it is with the gradient of a convolution's weight, a Gram matrix, and a layer on
// a few tokens. Here the lanes run along the depth: a tile of sums is a vector each, and their
// lanes are added up once for each slab.
//
//===----------------------------------------------------------------------===//

#include "Contraction.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace vmesh::cpu {

/// The most steps of the depth that are neighbours in every input that varies along it.
static int64_t getRunLength(const Contraction &c) {
  int64_t length = c.k;
  for (const Source::Input &input : llvm::concat<const Source::Input>(c.lhs.inputs, c.rhs.inputs))
    if (const Side &depth = input.sides[Contraction::Depth]; !depth.isConstant())
      length = std::gcd(length, depth.getRunLength());
  return length;
}

bool prefersDots(Contraction c) {
  if (c.op.getAccumulates() || c.op.getStarts())
    return false;
  // In cycles, of which one does two vectors of multiply-adds.
  constexpr double kSumAcrossLanes = 4.5, kTransposing = 7, kJoiningPieces = 16, kOfAnOp = 0.4;
  constexpr double kStreaming = 1.15;
  int64_t lanes = c.unit.bits / c.element.getIntOrFloatBitWidth(), length = getRunLength(c);
  auto real = [](auto count) { return static_cast<double>(count); };
  double vectors = real(llvm::divideCeilSigned(length, lanes) * (c.k / length));
  double sums = real(c.m) * real(c.n), used = real(c.k) / real(lanes);
  size_t ops = c.op.getLhsRegion().front().getOperations().size() +
               c.op.getRhsRegion().front().getOperations().size() - 2;
  double dots = sums * (c.op.getUpper() ? 0.6 : 1) *
                (vectors * kStreaming * (1 + kOfAnOp * real(ops)) + kSumAcrossLanes) / 2;

  Bf16Unit bf16 = c.op.getInBf16() ? c.unit.bf16 : Bf16Unit::None;
  double speed = bf16 == Bf16Unit::Tiles ? 8 : bf16 == Bf16Unit::Pairs ? 2 : 1;
  double packed = real(c.m) * real(llvm::alignTo(c.n, lanes)) * used / 2 / speed *
                      (c.op.getUpper() && c.n > 4 * lanes ? 0.6 : 1) +
                  real(c.n) * used * (length == c.k ? kTransposing : kJoiningPieces) +
                  real(c.m) * used * 2;
  return length > 1 && dots < packed;
}

namespace {

class DotsEmitter : Contraction {
public:
  explicit DotsEmitter(const Contraction &contraction)
      : Contraction(contraction), bytes(element.getIntOrFloatBitWidth() / 8),
        lanes(unit.bits / 8 / bytes), length(getRunLength(*this)) {
    double least = INFINITY;
    for (int64_t down : llvm::seq_inclusive<int64_t>(1, std::min(m, kMostLines)))
      for (int64_t across : llvm::seq_inclusive<int64_t>(1, std::min(n, kMostLines)))
        if (double cost = getCost(down, across); cost < least)
          std::tie(least, tileRows, tileColumns) = std::tuple(cost, down, across);
    blockRows = splitEvenly(m, kBlockLines, tileRows);
    blockColumns = splitEvenly(n, kBlockLines, std::lcm(tileColumns, lanes));
    int64_t slab = kSlabBytes / bytes;
    piece = length > slab ? splitEvenly(length, slab, lanes) : length;
    runsInSlab = length > slab ? 1 : splitEvenly(k / length, slab / length, 1);
  }

  KernelSize emit() {
    std::array<int64_t, 3> parts = {countLoops(Batch), llvm::divideCeilSigned(m, blockRows),
                                    llvm::divideCeilSigned(n, blockColumns)};
    b.loop(frame.begin, frame.end, 1, [&](Value task) {
      SmallVector<Value> at = scalar::delinearize(b, task, parts);
      fixBatch(at[0]);
      rows = getRange(b.mul(at[1], blockRows), blockRows, m);
      columns = getRange(b.mul(at[2], blockColumns), blockColumns, n);
      emitBlock();
    });
    return {countElements(parts), countWork()};
  }

private:
  static constexpr int64_t kMostLines = 9, kBlockLines = 96, kSlabBytes = 4096, kManySlabs = 64;

  static bool repeatsEvery(const Source &source, size_t side, int64_t count) {
    return llvm::all_of(source.inputs,
                        [&](const Source::Input &x) { return x.sides[side].repeatsEvery(count); });
  }

  /// Of a tile's shape. The sums, the vectors of one side and one of the other must all fit in
  /// registers, and LLVM does all masked loads first. A line that lies as in any other tile needs
  /// no pointer of its own.
  double getCost(int64_t down, int64_t across) {
    int64_t loaded = length < lanes ? down + across : std::min(down, across) + 1;
    int64_t pointers =
        down * !repeatsEvery(lhs, Rows, down) + across * !repeatsEvery(rhs, Columns, across);
    if (down * across + loaded >= unit.registers)
      return INFINITY;
    return static_cast<double>(llvm::divideCeilSigned(m, down)) *
           static_cast<double>(llvm::divideCeilSigned(n, across) *
                               (4 * down * across + 2 * (down + across) + pointers));
  }

  Range getRange(Value begin, int64_t size, int64_t limit) {
    return {begin, b.min(b.add(begin, size), limit)};
  }
  VectorType getType(int64_t count) { return VectorType::get(count, element); }
  /// In the scratch memory, which has the block's sums.
  Value locate(Value row, Value column) {
    return b.add(b.mul(b.sub(row, rows.begin), blockColumns), b.sub(column, columns.begin));
  }

  SmallVector<Source::Input, 0> getInputs() {
    return llvm::to_vector<0>(llvm::concat<Source::Input>(lhs.inputs, rhs.inputs));
  }
  /// After the sums comes a table of where each run of the slab starts, in each input.
  Value getStarts() { return b.offset(frame.scratch, element, b.index(blockRows * blockColumns)); }
  Value locateStart(Value run, size_t input) {
    return b.add(b.mul(run, std::ssize(lhs.inputs) + std::ssize(rhs.inputs)),
                 static_cast<int64_t>(input));
  }

  void emitBlock() {
    b.loop(b.index(0), b.index(blockRows * blockColumns), lanes, [&](Value position) {
      b.store(scalar::real(b, getType(lanes), 0), frame.scratch, position);
    });
    b.loop(b.index(0), b.index(k / length), runsInSlab, [&](Value firstRun) {
      b.loop(b.index(0), b.index(length), piece, [&](Value firstStep) {
        auto emit = [&] { emitSlab(getRange(firstRun, runsInSlab, k / length), firstStep); };
        k *bytes / kSlabBytes >= kManySlabs ? b.branch(frame.askToGoOn(), emit) : emit();
      });
    });
    b.loop(rows.begin, rows.end, 1, [&](Value row) {
      b.loop(columns.begin, columns.end, lanes, [&](Value column) {
        storeSums(b.load(getType(lanes), frame.scratch, locate(row, column)), row, column,
                  n % lanes ? b.index(n) : Value(), /*addsUp=*/false);
      });
    });
  }

  /// The side with more lines is read once, and the other stays in the cache.
  void emitSlab(Range runs, Value firstStep) {
    b.loop(runs.begin, runs.end, 1, [&](Value run) {
      for (auto [nth, input] : llvm::enumerate(getInputs()))
        b.store(input.sides[Depth].getPosition(b, b.mul(run, length)), getStarts(),
                locateStart(b.sub(run, runs.begin), nth));
    });
    auto emit = [&](Value row, Value column) {
      auto tile = [&] { emitTile(row, column, runs, firstStep); };
      op.getUpper() ? b.branch(b.less(row, b.add(column, tileColumns)), tile) : tile();
    };
    auto overRows = [&](function_ref<void(Value)> body) {
      b.loop(rows.begin, rows.end, tileRows, body);
    };
    auto overColumns = [&](function_ref<void(Value)> body) {
      b.loop(columns.begin, columns.end, tileColumns, body);
    };
    if (m > n)
      overRows([&](Value row) { overColumns([&](Value column) { emit(row, column); }); });
    else
      overColumns([&](Value column) { overRows([&](Value row) { emit(row, column); }); });
  }

  /// Past the last line it takes that again. Those sums are never stored.
  SmallVector<Source, 0> getLines(const Source &source, size_t side, Value first, int64_t count) {
    return llvm::map_to_vector<0>(llvm::seq(count), [&](int64_t nth) {
      if (repeatsEvery(source, side, count))
        return source.at(b, side, first).at(b, side, b.index(nth));
      return source.at(b, side, b.min(b.add(first, nth), source.getSize(side) - 1));
    });
  }

  /// One vector of the depth, in every line.
  struct Step {
    /// For each input of the left operand, and then of the right.
    ArrayRef<Value> starts;
    Value within;
    /// The lanes that count, if not all do.
    Value mask;
  };

  /// AVX-512 masks a multiply-add for nothing.
  bool masksSums() const { return unit.bits == 512 && length >= lanes; }

  Value load(const Source &line, ArrayRef<Value> starts, const Step &step) {
    SmallVector<Value> stored;
    for (auto [input, start] : llvm::zip(line.inputs, starts))
      stored.push_back(input.sides[Depth].isConstant()
                           ? b.load(input.element, input.pointer, b.index(0))
                           : b.load(VectorType::get(lanes, input.element), input.pointer,
                                    b.add(start, step.within),
                                    length < lanes ? step.mask : Value()));
    Value value = b.splat(line.compute(stored), lanes);
    if (!step.mask || masksSums() || (length < lanes && value == stored[0]))
      return value;
    return arith::SelectOp::create(b, step.mask, value, scalar::real(b, getType(lanes), 0));
  }

  SmallVector<Value> addStep(SmallVector<Value> sums, ArrayRef<Source> lefts,
                             ArrayRef<Source> rights, const Step &step) {
    bool holdsRows = tileRows <= tileColumns;
    auto loadFrom = [&](const Source &line, bool isLeft) {
      return load(line, step.starts.drop_front(isLeft ? 0 : lhs.inputs.size()), step);
    };
    auto held = llvm::map_to_vector(holdsRows ? lefts : rights,
                                    [&](const Source &line) { return loadFrom(line, holdsRows); });
    for (auto [j, line] : llvm::enumerate(holdsRows ? rights : lefts)) {
      Value passing = loadFrom(line, !holdsRows);
      for (auto [i, other] : llvm::enumerate(held)) {
        Value &sum = sums[holdsRows ? i * tileColumns + j : j * tileColumns + i];
        Value next = vector::FMAOp::create(b, other, passing, sum);
        sum = step.mask && masksSums() ? arith::SelectOp::create(b, step.mask, next, sum) : next;
      }
    }
    return sums;
  }

  void emitTile(Value row, Value column, Range runs, Value firstStep) {
    SmallVector<Source, 0> lefts = getLines(lhs, Rows, row, tileRows);
    SmallVector<Source, 0> rights = getLines(rhs, Columns, column, tileColumns);
    // A run's tail is its last vector, less the lanes that are done. It is in the last piece.
    int64_t whole = length / lanes * lanes, tail = std::max<int64_t>(length - lanes, 0);
    if (piece == length)
      firstStep = b.index(0);
    Value end = b.min(b.add(firstStep, piece), length), places = b.ramp(b.index(tail), 1, lanes);
    Value isInTail = b.both(b.less(b.index(whole - 1), places), b.less(places, end));
    auto addRun = [&](Value run, ValueRange before) {
      auto starts = llvm::map_to_vector(llvm::seq(getInputs().size()), [&](size_t input) {
        return b.load(b.getI64Type(), getStarts(), locateStart(run, input));
      });
      SmallVector<Value> sums(before);
      if (whole == lanes)
        sums = addStep(sums, lefts, rights, {starts, b.index(0)});
      if (whole > lanes)
        sums =
            b.fold(firstStep, b.min(end, whole), lanes, sums, [&](Value step, ValueRange carried) {
              return addStep(carried, lefts, rights, {starts, step});
            });
      return whole == length ? sums
                             : addStep(sums, lefts, rights, {starts, b.index(tail), isInTail});
    };
    SmallVector<Value> zeros(tileRows * tileColumns, scalar::real(b, getType(lanes), 0));
    SmallVector<Value> sums = b.fold(b.index(0), b.sub(runs.end, runs.begin), 1, zeros, addRun);

    Value totals = sumEach(sums);
    for (int64_t nth : llvm::seq(tileRows)) {
      Value position = locate(b.add(row, nth), column);
      b.store(arith::AddFOp::create(b, b.load(getType(tileColumns), frame.scratch, position),
                                    b.window(totals, totals, nth * tileColumns, tileColumns)),
              frame.scratch, position);
    }
  }

  /// A lane for each vector. Each round halves both the vectors, and the lanes that one has.
  Value sumEach(SmallVector<Value> vectors) {
    int64_t count = std::ssize(vectors);
    for (int64_t left = lanes; left > 1; left /= 2) {
      SmallVector<Value> halved;
      for (size_t i = 0; i < vectors.size(); i += 2) {
        auto alternate = [&](int64_t first) {
          return vector::ShuffleOp::create(b, vectors[i],
                                           vectors[std::min(i + 1, vectors.size() - 1)],
                                           llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
                                             return first + 2 * lane;
                                           }));
        };
        Value even = alternate(0);
        halved.push_back(arith::AddFOp::create(b, even, alternate(1)));
      }
      vectors = halved;
    }
    return b.concatenate(vectors, count);
  }

  int64_t bytes, lanes;
  /// The depth is runs of this length. A slab is some of them, or a piece of one.
  int64_t length, runsInSlab, piece;
  int64_t tileRows = 1, tileColumns = 1, blockRows, blockColumns;
  /// Those of the task.
  Range rows, columns;
};

} // namespace

KernelSize emitDots(const Contraction &contraction) { return DotsEmitter(contraction).emit(); }

} // namespace vmesh::cpu
