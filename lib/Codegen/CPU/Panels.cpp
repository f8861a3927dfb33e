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

Source Source::at(CodeBuilder &b, size_t side, Value index) const {
  Source fixed = *this;
  for (Input &input : fixed.inputs)
    input.pointer = b.offset(input.pointer, input.element, input.sides[side].getPosition(b, index));
  return fixed;
}

SmallVector<Value> Source::read(CodeBuilder &b, size_t side, Value first, int64_t width,
                                Value end) const {
  return llvm::map_to_vector(inputs, [&](const Input &input) {
    return Run(b, input.sides[side], first, width, end).load(input.element, input.pointer);
  });
}

Value Source::load(CodeBuilder &b, size_t side, Value first, int64_t width, Value end) const {
  return b.splat(compute(read(b, side, first, width, end)), width);
}

//===----------------------------------------------------------------------===//
// RegisterTile
//===----------------------------------------------------------------------===//

RegisterTile::RegisterTile(VectorUnit unit, Type element, int64_t rows, int64_t columns)
    : element(element), bytes(element.getIntOrFloatBitWidth() / 8), lanes(unit.bits / 8 / bytes) {
  // The sums, a row of the panel and one broadcast value must all fit in registers.
  constexpr int64_t kMostRows = 6;
  this->rows = std::min(kMostRows, rows);
  vectors = splitEvenly(llvm::divideCeilSigned(columns, lanes),
                        (unit.registers - 1) / (kMostRows + 1), 1);
}

void RegisterTile::pack(CodeBuilder &b, const Source &source, size_t major, Range range,
                        size_t minor, Value first, Value panel, int64_t stride) const {
  const Side &majors = source.getSide(major, minor), &minors = source.getSide(minor, major);
  stride = stride ? stride : getColumns();
  auto getRow = [&](Value index) { return b.mul(b.sub(index, range.begin), stride); };
  if (minors.isInOrder() || minors.isConstant() || !majors.isInOrder()) {
    Value end = minors.getSize() % getColumns() ? b.index(minors.getSize()) : Value();
    return b.loop(range.begin, range.end, 1, [&](Value index) {
      Source line = source.at(b, major, index);
      for (int64_t skip = 0; skip < getColumns(); skip += lanes)
        b.store(line.load(b, minor, b.add(first, skip), lanes, end), panel,
                b.add(getRow(index), skip));
    });
  }
  Value end = majors.getSize() % lanes || !range.isAligned ? range.end : Value();
  b.loop(b.index(0), b.index(getColumns()), lanes, [&](Value within) {
    auto lines = llvm::map_to_vector<0>(llvm::seq(lanes), [&](int64_t line) {
      return source.at(b, minor, b.min(b.add(b.add(first, within), line), minors.getSize() - 1));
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
          *total = vector::FMAOp::create(b, factor, other, *total);
          ++total;
        }
      }
    }
    return sums;
  });
}

} // namespace vmesh::cpu
