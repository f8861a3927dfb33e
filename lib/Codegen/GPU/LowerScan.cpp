//===- LowerScan.cpp - Scans, by shuffles and shared memory ---------------===//
//
// A team of threads runs along a line, a tile at a time, and carries the total so far. Where lines
// are interleaved, a team is one thread, and neighbouring threads take neighbouring lines.
//
// A few long lines are cut into segments. One kernel finds the segments' totals, those are scanned,
// and a second kernel starts each segment from the total before it.
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh::cuda {
namespace {

class Scanner {
public:
  Scanner(Device &device, Combiner combiner, Type element, rt::Lines lines, Value input)
      : device(device), combiner(combiner), element(element), lines(lines), input(input) {
    constexpr int64_t kShortLine = 16, kLongLine = 2048, kMostLanes = 4, kLeastTiles = 8;
    constexpr int64_t kLeastSpan = 64;
    // A long sum of f32 would lose its terms beside the running total.
    bool isExtremum = combiner == Combiner::Max || combiner == Combiner::Min;
    carried = element.isFloat() && !isExtremum ? device.host.getF64Type()
              : element.isFloat()              ? scalar::getComputeType(element)
                                               : element;
    if (lines.inner == 1) {
      lanes = std::gcd(lines.length, std::min(kMostLanes, kVectorBytes / getElementBytes(input)));
      if (lines.length >= kLongLine)
        teamSize = kBlockSize;
      else if (lines.length > kShortLine)
        teamSize = std::min<int64_t>(kWarpSize, llvm::PowerOf2Ceil(lines.length / lanes));
    }
    int64_t tile = teamSize * lanes;
    int64_t wanted = std::min(kEnoughThreads / (lines.outer * lines.inner * teamSize),
                              lines.length / std::max(kLeastSpan, tile * kLeastTiles));
    span = llvm::alignTo(divideUp(lines.length, std::max<int64_t>(wanted, 1)), tile);
    segments = divideUp(lines.length, span);
  }

  void scanInto(Value output) {
    Value starts;
    if (segments > 1) {
      Type stored = scalar::getStorageType(carried);
      Value totals = device.allocate(stored, countTeams());
      starts = device.allocate(stored, countTeams());
      emitPass(nullptr, nullptr, totals);
      Scanner(device, combiner, carried, {0, lines.outer, segments, lines.inner}, totals)
          .scanInto(starts);
    }
    emitPass(starts, output, nullptr);
  }

private:
  int64_t countTeams() const { return lines.outer * segments * lines.inner; }

  Value combine(DeviceKernel &k, Value lhs, Value rhs) const {
    return scalar::combine(k, combiner, scalar::isUnsigned(element), lhs, rhs);
  }

  /// The combination of the values of the members before this one, and that of them all.
  std::pair<Value, Value> scanAcrossTeam(DeviceKernel &k, Value value, Value identity) const {
    using enum gpu::ShuffleMode;
    if (teamSize == 1)
      return {identity, value};
    int64_t width = std::min(teamSize, kWarpSize);
    Index thread = k.getThread(), lane = thread % width;
    for (int64_t distance = 1; distance < width; distance *= 2)
      value = k.select(lane >= distance,
                       combine(k, k.shuffle(UP, value, k.number(distance)), value), value);
    Value before = k.select(lane >= 1, k.shuffle(UP, value, k.number(1)), identity);
    if (teamSize == width)
      return {before, k.shuffle(IDX, value, thread % kWarpSize - lane + (width - 1))};

    DeviceKernel::SharedArray totals = k.allocateShared(value.getType(), teamSize / kWarpSize);
    k.when(lane.equals(width - 1), [&] { k.write(totals, thread / kWarpSize, value); });
    k.barrier();
    Value all = identity, earlierWarps = identity;
    for (int64_t warp : llvm::seq(teamSize / kWarpSize)) {
      earlierWarps = k.select((thread / kWarpSize).equals(warp), all, earlierWarps);
      all = combine(k, all, k.read(totals, k.number(warp)));
    }
    // The next tile overwrites them.
    k.barrier();
    return {combine(k, earlierWarps, before), all};
  }

  /// Each buffer may be null. `starts` and `totals` hold a value for each segment.
  void emitPass(Value starts, Value output, Value totals) {
    int64_t teams = countTeams();
    DeviceKernel k(device, "scan", teams * teamSize, 0, 2 * getLength(input));
    // A warp stays whole for its shuffles, so its last teams may have no segment.
    int64_t threads = teamSize > 1 ? llvm::alignTo(teams * teamSize, kWarpSize) : teams;
    k.inFirstThreads(threads, [&] {
      Index team = k.getGlobalThread() / teamSize, member = k.getThread() % teamSize;
      Value exists = threads > teams * teamSize ? team < teams : Value();
      Index segment = team / lines.inner % segments;
      Index origin =
          team / (lines.inner * segments) * (lines.length * lines.inner) + team % lines.inner;
      Value identity = scalar::constant(k, carried, scalar::getIdentity(combiner, carried));
      Value start = identity;
      if (starts) {
        Value hasStart = k.both(exists, segment >= 1);
        Value stored = k.read(starts, team - lines.inner, 1, hasStart)[0];
        start = k.select(hasStart, scalar::fromStorage(k, stored, carried), identity);
      }

      int64_t tile = teamSize * lanes;
      auto scanTile = [&](Value step, ValueRange carry) {
        Index at = segment * span + Index(k, step) * tile + member * lanes;
        Value isReal = k.both(exists, segments * span > lines.length ? at < lines.length : Value());
        Index position = origin + at * lines.inner;
        Lanes values = k.read(input, position, lanes, isReal);
        for (auto [lane, value] : llvm::enumerate(values)) {
          value = scalar::convert(k, scalar::fromStorage(k, value, element), element, carried);
          value = k.select(isReal, value, identity);
          if (lane > 0)
            value = combine(k, values[lane - 1], value);
        }
        auto [before, all] = scanAcrossTeam(k, values.back(), identity);
        if (output) {
          Value offset = combine(k, carry[0], before);
          for (Value &value : values)
            value = scalar::toStorage(
                k, scalar::convert(k, combine(k, offset, value), carried, element), element);
          k.when(isReal, [&] { k.write(output, position, values); });
        }
        return SmallVector<Value>{combine(k, carry[0], all)};
      };
      Value total = k.fold(k.number(0), k.number(span / tile), 1, start, scanTile)[0];
      if (totals)
        k.when(k.both(exists, member.equals(0)),
               [&] { k.write(totals, team, scalar::toStorage(k, total, carried)); });
    });
    k.finish();
  }

  Device &device;
  Combiner combiner;
  /// Element types, and so with their signs.
  Type element, carried;
  rt::Lines lines;
  Value input;
  int64_t teamSize = 1, lanes = 1;
  /// A segment is `span` elements of a line, which is a whole number of tiles.
  int64_t span, segments;
};

} // namespace

void lowerScan(Device &device, kernel::ScanOp op) {
  auto type = cast<ShapedType>(op.getInputType());
  if (type.getNumElements() > 0)
    Scanner(device, op.getCombiner(), type.getElementType(), getLines(type, op.getDim()),
            op.getInput())
        .scanInto(op.getOutput());
}

} // namespace vmesh::cuda
