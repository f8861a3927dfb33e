//===- Panels.cpp - Moving blocks of strided matrices, and multiplying them in registers ===//

#include "Panels.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace vmesh::cpu {

int64_t splitEvenly(int64_t total, int64_t most, int64_t unit) {
  int64_t parts = llvm::divideCeilSigned(total, most);
  return llvm::divideCeilSigned(llvm::divideCeilSigned(total, parts), unit) * unit;
}

Side::Side(ArrayRef<int64_t> loops, ArrayRef<int64_t> steps) {
  for (auto [loop, stride] : llvm::zip_equal(loops, steps)) {
    int64_t size = loop;
    if (size == 1)
      continue;
    if (!sizes.empty() && strides.back() == size * stride) {
      size *= sizes.pop_back_val();
      strides.pop_back();
    }
    sizes.push_back(size);
    strides.push_back(stride);
  }
}

Value Side::getPosition(CodeBuilder &b, Value index) const {
  Value position = b.index(0);
  for (auto [i, stride] : llvm::zip_equal(scalar::delinearize(b, index, sizes), strides))
    position = b.add(position, b.mul(i, stride));
  return position;
}

bool Side::repeatsEvery(int64_t count) const {
  for (int64_t size : llvm::reverse(sizes)) {
    if (count % size != 0)
      return size % count == 0;
    count /= size;
  }
  return count == 1;
}

//===----------------------------------------------------------------------===//
// Run
//===----------------------------------------------------------------------===//

Run::Run(CodeBuilder &b, const Side &side, Value first, int64_t width, Value end)
    : b(b), width(width), isConstant(side.isConstant()) {
  constexpr int64_t kMostPieces = 4;
  mask = end ? b.less(b.ramp(first, 1, width), end) : Value();
  int64_t length = side.isInOrder() ? side.sizes.back() : 1;
  int64_t count = side.isContiguous() || length % width == 0 ? 1
                  : width % length == 0                      ? width / length
                                                             : (width + length - 2) / length + 1;
  if (!side.isInOrder() || count > kMostPieces) {
    positions = b.splat(side.getPosition(b, b.ramp(first, 1, width)), width);
    return;
  }
  if (count == 1) {
    pieces.push_back({side.getPosition(b, first), mask});
    isWhole = end ? b.less(b.add(first, width - 1), end) : Value();
    return;
  }
  // Each piece is the part of one contiguous line that the run has.
  Value within =
      width % length == 0 ? b.index(0) : b.createOrFold<arith::RemUIOp>(first, b.index(length));
  Type i32 = b.getI32Type();
  Value numbers = arith::ConstantOp::create(
      b, b.getI32VectorAttr(llvm::to_vector(llvm::seq(static_cast<int32_t>(width)))));
  for (int64_t piece : llvm::seq(count)) {
    Value lane = b.sub(b.index(piece * length), within);
    auto isBefore = [&](Value limit) {
      Value clamped = b.createOrFold<arith::MaxSIOp>(b.min(limit, width), b.index(0));
      return b.less(numbers, b.createOrFold<arith::TruncIOp>(i32, clamped));
    };
    Value isOwn = b.createOrFold<arith::XOrIOp>(isBefore(b.add(lane, length)), isBefore(lane));
    pieces.push_back({b.sub(side.getPosition(b, b.add(first, lane)), lane), b.both(isOwn, mask)});
  }
}

Value Run::load(Type element, Value pointer) const {
  auto type = VectorType::get(width, element);
  if (isConstant)
    return b.splat(b.load(element, pointer, b.index(0)), width);
  if (pieces.empty())
    return b.gather(type, pointer, positions, mask);
  auto loadPieces = [&] {
    Value vector;
    for (const Piece &piece : pieces)
      vector = b.load(type, pointer, piece.position, piece.mask, vector);
    return vector;
  };
  // Few CPUs can mask a load of narrow elements, and the others then take each lane on its own.
  if (!isWhole || element.getIntOrFloatBitWidth() >= 32)
    return loadPieces();
  Type moved = b.getMovedType(type);
  return b.reinterpret(b.choose(
                           isWhole, [&] { return b.load(moved, pointer, pieces[0].position); },
                           [&] { return b.reinterpret(loadPieces(), moved); }),
                       type);
}

void Run::store(Value vector, Value pointer) const {
  if (pieces.empty())
    return b.scatter(vector, pointer, positions, mask);
  auto storePieces = [&] {
    for (const Piece &piece : pieces)
      b.store(vector, pointer, piece.position, piece.mask);
  };
  // Masked stores are slow on some chips.
  if (isWhole)
    b.branch(isWhole, [&] { b.store(vector, pointer, pieces[0].position); }, storePieces);
  else
    storePieces();
}

//===----------------------------------------------------------------------===//
// Source
//===----------------------------------------------------------------------===//

void Source::addInput(CodeBuilder &b, Type element, Value pointer, const Layout &layout,
                      ArrayRef<int64_t> sizes, ArrayRef<int64_t> counts) {
  Input input{element, b.offset(pointer, element, b.index(layout.offset)), {}};
  int64_t first = 0;
  for (int64_t count : counts) {
    input.sides.emplace_back(sizes.slice(first, count),
                             ArrayRef(layout.strides).slice(first, count));
    first += count;
  }
  inputs.push_back(std::move(input));
}

const Side &Source::getSide(size_t side, size_t other) const {
  auto countConstant = [&](const Input &input) {
    return input.sides[side].isConstant() + input.sides[other].isConstant();
  };
  return std::ranges::min_element(inputs, {}, countConstant)->sides[side];
}

int64_t Source::getSize(size_t side) const {
  return pairing && pairing->side == side ? pairing->size : inputs[0].sides[side].getSize();
}

Source Source::at(CodeBuilder &b, size_t side, Value index) const {
  Source fixed = *this;
  bool isPaired = fixed.pairing && fixed.pairing->side == side;
  if (isPaired)
    fixed.pairing->fixedAt = index;
  for (Input &input : fixed.inputs) {
    const Side &own = input.sides[side];
    auto locate = [&](int64_t nth) {
      Value element = b.add(b.mul(index, 2), nth);
      return own.getPosition(
          b, 2 * getSize(side) == own.getSize() ? element : b.min(element, own.getSize() - 1));
    };
    Value position = isPaired ? locate(0) : own.getPosition(b, index);
    if (isPaired)
      input.gap = b.sub(locate(1), position);
    input.pointer = b.offset(input.pointer, input.element, position);
  }
  return fixed;
}

SmallVector<Value> Source::read(CodeBuilder &b, size_t side, Value first, int64_t width,
                                Value end) const {
  return llvm::map_to_vector(inputs, [&](const Input &input) {
    return Run(b, input.sides[side], first, width, end).load(input.element, input.pointer);
  });
}

Value Source::load(CodeBuilder &b, size_t side, Value first, int64_t width, Value end) const {
  if (pairing)
    return loadPairs(b, *pairing, side, first, width, end);
  return b.splat(compute(read(b, side, first, width, end)), width);
}

/// The numbers are those of bf16 already, so their upper halves are all of them.
Value Source::loadPairs(CodeBuilder &b, const Pairing &pairs, size_t side, Value first,
                        int64_t width, Value end) const {
  constexpr int kHalf = 16;
  bool isPadded = 2 * pairs.size != pairs.elements;
  auto loadHalves = [&](const Source &source, Value start, int64_t count, Value limit,
                        Value index) -> Value {
    auto type = VectorType::get(count, b.getI32Type());
    Value bits = arith::BitcastOp::create(
        b, type, b.splat(compute(source.read(b, side, start, count, limit)), count));
    if (isPadded || pairs.end)
      bits =
          arith::SelectOp::create(b, b.less(index, pairs.end ? pairs.end : b.index(pairs.elements)),
                                  bits, scalar::integer(b, type, 0));
    return arith::ShRUIOp::create(b, bits, scalar::integer(b, type, kHalf));
  };
  Value both;
  if (side == pairs.side) {
    Value start = b.mul(first, 2);
    Value halves = loadHalves(*this, start, 2 * width, isPadded ? b.index(pairs.elements) : Value(),
                              b.ramp(start, 1, 2 * width));
    both = arith::TruncIOp::create(b, VectorType::get(2 * width, b.getI16Type()), halves);
  } else {
    Source second = *this;
    for (Input &input : second.inputs)
      input.pointer = b.offset(input.pointer, input.element, input.gap);
    Value even = b.mul(pairs.fixedAt, 2),
          odd = loadHalves(second, first, width, end, b.add(even, 1));
    both = arith::OrIOp::create(
        b, loadHalves(*this, first, width, end, even),
        arith::ShLIOp::create(b, odd, scalar::integer(b, odd.getType(), kHalf)));
  }
  return LLVM::BitcastOp::create(b, VectorType::get(width, b.getF32Type()), both);
}

//===----------------------------------------------------------------------===//
// RegisterTile
//===----------------------------------------------------------------------===//

RegisterTile::RegisterTile(VectorUnit unit, Type element, int64_t rows, int64_t columns)
    : element(element), bytes(element.getIntOrFloatBitWidth() / 8), lanes(unit.bits / 8 / bytes) {
  // The sums, a row of the panel and one broadcast value must all fit in registers.
  constexpr int64_t kUsualRows = 6;
  this->rows = std::min(kUsualRows, rows);
  vectors = splitEvenly(llvm::divideCeilSigned(columns, lanes),
                        (unit.registers - 1) / (kUsualRows + 1), 1);
}

void RegisterTile::fit(VectorUnit unit, int64_t m, int64_t n) {
  // In the time of one multiply-add. A panel comes from the L2 cache, and so few sums cannot hide
  // their latency. With one vector, each multiply-add waits for a load.
  constexpr double kPanelLoad = 0.9, kBroadcast = 0.5, kLatency = 9, kOneVector = 1.2;
  double best = INFINITY;
  for (int64_t across : llvm::seq<int64_t>(1, unit.registers / 4)) {
    for (int64_t down = 1; down <= std::min(m, kMostRows) && (down + 1) * across < unit.registers;
         ++down) {
      auto tiles = static_cast<double>(llvm::divideCeilSigned(m, down)) *
                   static_cast<double>(llvm::divideCeilSigned(n, across * lanes));
      auto sums = static_cast<double>(down * across);
      double cost = (across == 1 ? kOneVector : 1) * tiles *
                    (std::max(sums, kLatency) + kPanelLoad * static_cast<double>(across) +
                     kBroadcast * static_cast<double>(down));
      if (cost < best)
        std::tie(best, rows, vectors) = std::tuple(cost, down, across);
    }
  }
}

/// To each sum, the products of two bf16 with two others.
static Value addProductsOfPairs(CodeBuilder &b, Value left, Value right, Value sums) {
  auto halves =
      VectorType::get(2 * cast<VectorType>(sums.getType()).getNumElements(), b.getBF16Type());
  return LLVM::CallIntrinsicOp::create(b, sums.getType(),
                                       b.getStringAttr("llvm.x86.avx512bf16.dpbf16ps.512"),
                                       ValueRange{sums, LLVM::BitcastOp::create(b, halves, left),
                                                  LLVM::BitcastOp::create(b, halves, right)})
      .getResult(0);
}

void RegisterTile::pack(CodeBuilder &b, const Source &source, size_t major, Range range,
                        size_t minor, Value first, Value panel, int64_t stride) const {
  const Side &majors = source.getSide(major, minor), &minors = source.getSide(minor, major);
  int64_t count = source.getSize(minor);
  stride = stride ? stride : getColumns();
  auto getRow = [&](Value index) { return b.mul(b.sub(index, range.begin), stride); };
  if (minors.isInOrder() || minors.isConstant() || !majors.isInOrder()) {
    Value end = count % getColumns() ? b.index(count) : Value();
    return b.loop(range.begin, range.end, 1, [&](Value index) {
      Source line = source.at(b, major, index);
      for (int64_t skip = 0; skip < getColumns(); skip += lanes)
        b.store(line.load(b, minor, b.add(first, skip), lanes, end), panel,
                b.add(getRow(index), skip));
    });
  }
  Value end = source.getSize(major) % lanes || !range.isAligned ? range.end : Value();
  b.loop(b.index(0), b.index(getColumns()), lanes, [&](Value within) {
    auto lines = llvm::map_to_vector<0>(llvm::seq(lanes), [&](int64_t line) {
      return source.at(b, minor, b.min(b.add(b.add(first, within), line), count - 1));
    });
    b.loop(range.begin, range.end, lanes, [&](Value index) {
      auto square = llvm::map_to_vector(
          lines, [&](const Source &line) { return line.load(b, major, index, lanes, end); });
      for (auto [step, line] : llvm::enumerate(b.transpose(square)))
        b.store(line, panel,
                b.add(b.add(getRow(index), within), static_cast<int64_t>(step) * stride));
    });
  });
}

SmallVector<Value> RegisterTile::sum(CodeBuilder &b, Value depth, int64_t unrolled,
                                     function_ref<Value(int64_t, Value)> left,
                                     function_ref<Value(Value, int64_t)> right,
                                     function_ref<void(Value)> prefetch) const {
  // A register at a time: LLVM carries a vector of three registers lane by lane.
  SmallVector<Value> zeros(rows * vectors, scalar::real(b, getType(), 0));
  return b.fold(b.index(0), depth, unrolled, zeros, [&](Value first, ValueRange before) {
    if (prefetch)
      prefetch(first);
    SmallVector<Value> sums(before);
    for (int64_t done : llvm::seq(unrolled)) {
      Value step = b.add(first, done);
      auto rights =
          llvm::map_to_vector(llvm::seq(vectors), [&](int64_t nth) { return right(step, nth); });
      Value *total = sums.begin();
      for (int64_t row : llvm::seq(rows)) {
        Value factor = b.splat(left(row, step), lanes);
        for (Value other : rights) {
          *total = multipliesPairs ? addProductsOfPairs(b, factor, other, *total)
                                   : vector::FMAOp::create(b, factor, other, *total);
          ++total;
        }
      }
    }
    return sums;
  });
}

} // namespace vmesh::cpu
