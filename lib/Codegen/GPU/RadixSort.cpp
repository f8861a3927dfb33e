//===- RadixSort.cpp - Sorting long lines, a byte of the keys at a time ---===//
//
// Each pass is stable, and they go from the lowest byte up:
//
// 1. A block sorts a tile by that digit in shared memory, half a digit at a time, and counts each.
// 2. A scan over the digits, and within each over the tiles, says where each tile's run of it ends.
// 3. Each entry moves there. Neighbours in a run stay neighbours, so the stores are coalesced.
//
//===----------------------------------------------------------------------===//

#include "SortEntries.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh::cuda {
namespace {

constexpr int64_t kDigitBits = 8, kDigits = 1 << kDigitBits, kHalfDigits = 1 << (kDigitBits / 2);
constexpr int64_t kPerThread = 8, kTile = kPerThread * kBlockSize;
static_assert(kDigits == kBlockSize, "a thread counts each digit");

using Shared = DeviceKernel::SharedArray;

/// Shared memory in which threads that each take a run of neighbours fall in different banks.
struct Spread {
  Spread(DeviceKernel &k, Type element, int64_t count)
      : k(k), array(k.allocateShared(element, count + count / kWarpSize)) {}

  Value get(Index i) const { return k.read(array, i + i / kWarpSize); }
  void set(Index i, Value value) const { k.write(array, i + i / kWarpSize, value); }

  DeviceKernel &k;
  Shared array;
};

class RadixSorter : SortEntries {
public:
  RadixSorter(Device &device, const Sort &sort)
      : SortEntries(device, sort), tiles(divideUp(length, kTile)), i32(device.host.getI32Type()) {}

  void emit() {
    // The low half of a bf16's order follows from its sign.
    int64_t first = sort.element.isBF16() ? 16 : 0, end = orderType.getIntOrFloatBitWidth();
    Runs results{length, sort.kept, 1}, sorted = results;
    for (int64_t shift = first; shift < end; shift += kDigitBits) {
      Runs inTiles = allocateLines();
      int64_t numCounts = lines * tiles * kDigits;
      Value counts = device.allocate(i32, numCounts), ends = device.allocate(i32, numCounts);
      sortTiles(sorted, inTiles, shift, counts, ends);
      Value totals = device.allocate(i32, numCounts);
      auto scan = kernel::ScanOp::create(device.host, counts, totals, Combiner::Sum, int64_t{1},
                                         RankedTensorType::get({lines, kDigits * tiles}, i32));
      lowerScan(device, scan);
      scan.erase();
      sorted = shift + kDigitBits < end ? allocateLines() : results;
      move(inTiles, sorted, shift, totals, ends);
    }
  }

private:
  Runs allocateLines() {
    return {length, length, 1, device.allocate(orderType, lines * length),
            device.allocate(positionType, lines * length)};
  }

  Index getDigit(DeviceKernel &k, Value order, int64_t shift, int64_t digits) const {
    return k.toIndex(k.make<arith::ShRUIOp>(order, scalar::integer(k, orderType, shift))) &
           (digits - 1);
  }

  Value toI32(DeviceKernel &k, Index count) const {
    return scalar::convert(k, count, Value(count).getType(), i32);
  }

  /// The sum of the values of the threads before this one.
  Index sumBefore(DeviceKernel &k, Index own, Shared ofWarps) const {
    Index lane = k.getThread() % kWarpSize, warp = k.getThread() / kWarpSize, sum = own;
    for (int64_t distance = 1; distance < kWarpSize; distance *= 2)
      sum = {k, k.select(lane >= distance,
                         sum + Index(k, k.shuffle(gpu::ShuffleMode::UP, sum, k.number(distance))),
                         sum)};
    k.when(lane.equals(kWarpSize - 1), [&] { k.write(ofWarps, warp, toI32(k, sum)); });
    k.barrier();
    for (int64_t other : llvm::seq(kBlockSize / kWarpSize - 1))
      sum = {k,
             k.select(warp >= other + 1, sum + k.toIndex(k.read(ofWarps, k.number(other))), sum)};
    return sum - own;
  }

  struct Tile {
    Spread orders, positions;
    /// For each half digit, one for each thread.
    Spread counters;
    Shared ofWarps;
  };

  void sortByHalfDigit(DeviceKernel &k, const Tile &tile, int64_t shift) const {
    Index thread = k.getThread();
    auto count = [&](Index i) { return k.toIndex(tile.counters.get(i)); };
    for (int64_t digit : llvm::seq(kHalfDigits))
      tile.counters.set(thread + digit * kBlockSize, toI32(k, k.number(0)));
    SmallVector<std::tuple<Value, Value, Index, Index>> held;
    for (int64_t i : llvm::seq(kPerThread)) {
      Value order = tile.orders.get(thread * kPerThread + i);
      Index counter = getDigit(k, order, shift, kHalfDigits) * kBlockSize + thread,
            rank = count(counter);
      tile.counters.set(counter, toI32(k, rank + 1));
      held.emplace_back(order, tile.positions.get(thread * kPerThread + i), counter, rank);
    }
    k.barrier();
    SmallVector<Index> sums = {k.number(0)};
    for (int64_t i : llvm::seq(kHalfDigits))
      sums.push_back(sums.back() + count(thread * kHalfDigits + i));
    Index before = sumBefore(k, sums.back(), tile.ofWarps);
    for (int64_t i : llvm::seq(kHalfDigits))
      tile.counters.set(thread * kHalfDigits + i, toI32(k, before + sums[i]));
    k.barrier();
    for (auto [order, position, counter, rank] : held) {
      Index place = count(counter) + rank;
      tile.orders.set(place, order);
      tile.positions.set(place, position);
    }
    k.barrier();
  }

  /// `counts` is by line, digit and tile. `ends` is by line, tile and digit.
  void sortTiles(const Runs &from, const Runs &to, int64_t shift, Value counts, Value ends) {
    DeviceKernel k(device, "radix_tiles", lines * tiles * kBlockSize, kBlockSize,
                   getLargestIndex());
    Tile tile{{k, orderType, kTile},
              {k, positionType, kTile},
              {k, i32, kHalfDigits * kBlockSize},
              k.allocateShared(i32, kBlockSize / kWarpSize)};
    Index line = k.getBlock() / tiles, number = k.getBlock() % tiles, start = number * kTile;
    Index thread = k.getThread(), real = (k.number(length) - start).min(kTile);
    auto forEachSlot = [&](function_ref<void(Index)> body) {
      k.repeat(kPerThread, [&](Index step) { body(step * kBlockSize + thread); });
    };
    // Padding has the greatest digits, and stays behind the entries that have them too.
    forEachSlot([&](Index slot) {
      Value isReal = slot < real;
      Index at = line * length + start + slot;
      Value order =
          from.orders
              ? k.read(from.orders, at, 1, isReal)[0]
              : getOrder(k, k.read(sort.keys, locate(line, start + slot, length), 1, isReal)[0]);
      tile.orders.set(slot, k.select(isReal, order, scalar::integer(k, orderType, -1)));
      tile.positions.set(slot, from.orders ? k.read(from.positions, at, 1, isReal)[0]
                                           : toStored(k, start + slot));
    });
    k.barrier();
    sortByHalfDigit(k, tile, shift);
    sortByHalfDigit(k, tile, shift + kDigitBits / 2);
    forEachSlot([&](Index slot) {
      k.when(slot < real, [&] {
        k.write(to.orders, line * length + start + slot, tile.orders.get(slot));
        k.write(to.positions, line * length + start + slot, tile.positions.get(slot));
      });
    });

    auto countBelow = [&](Index digit) {
      Index known = k.number(0);
      for (int64_t step = kTile; step > 0; step /= 2) {
        Index probe = (known + step).min(real);
        known = {k, k.select(getDigit(k, tile.orders.get(probe - 1), shift, kDigits) < digit, probe,
                             known)};
      }
      return known;
    };
    Index end = countBelow(thread + 1);
    k.write(ends, k.getGlobalThread(), toI32(k, end));
    k.write(counts, (line * kDigits + thread) * tiles + number, toI32(k, end - countBelow(thread)));
    k.finish();
  }

  void move(const Runs &from, const Runs &to, int64_t shift, Value totals, Value ends) {
    DeviceKernel k(device, "radix_move", lines * length, 0, getLargestIndex());
    k.inFirstThreads(lines * length, [&] {
      Index at = k.getGlobalThread(), line = at / length, number = at % length / kTile;
      Entry entry{k.read(from.orders, at), k.toIndex(k.read(from.positions, at))};
      Index digit = getDigit(k, entry.order, shift, kDigits);
      Index last = k.toIndex(k.read(totals, (line * kDigits + digit) * tiles + number));
      Index end = k.toIndex(k.read(ends, (line * tiles + number) * kDigits + digit));
      put(k, to, line, k.number(0), last - (end - at % length % kTile), entry);
    });
    k.finish();
  }

  int64_t tiles;
  Type i32;
};

} // namespace

bool suitsRadixSort(const Sort &sort) {
  // From these lengths on, merging would pass over the entries more often.
  int64_t shortest = kTile << (getElementBytes(sort.keys) > 4 ? 8 : 4), length = sort.lines.length;
  return !sort.labels && length >= shortest && length < INT32_MAX && 4 * sort.kept >= length;
}

void emitRadixSort(Device &device, const Sort &sort) { RadixSorter(device, sort).emit(); }

} // namespace vmesh::cuda
