//===- EmitSort.cpp - Sorting lines of any length -------------------------===//
//
// Long lines go to RadixSort.cpp. For the others:
//
// 1. A block sorts tiles of a line in shared memory, with Batcher's bitonic network.
// 2. Each further kernel merges pairs of runs. An entry's place is its own place in its run, plus
//    the number of entries before it in the other, which a binary search finds.
//
// No run holds more than the entries that are kept, so a top-k shrinks as it goes.
//
//===----------------------------------------------------------------------===//

#include "SortEntries.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh::cuda {
namespace {

using arith::CmpIPredicate;

class MergeSorter : SortEntries {
public:
  using SortEntries::SortEntries;

  void emit() {
    constexpr int64_t kLongestTile = 2048;
    Runs runs = allocateRuns(std::min<int64_t>(kLongestTile, llvm::PowerOf2Ceil(length)));
    sortTiles(runs);
    while (runs.perLine > 1) {
      Runs merged = allocateRuns(2 * runs.span);
      merge(runs, merged);
      runs = merged;
    }
  }

private:
  Runs allocateRuns(int64_t span) {
    Runs runs{span, std::min(span, sort.kept), divideUp(length, span)};
    if (runs.perLine > 1) {
      runs.orders = device.allocate(orderType, lines * runs.perLine * runs.room);
      runs.positions = device.allocate(positionType, lines * runs.perLine * runs.room);
    }
    return runs;
  }

  Value precedes(DeviceKernel &k, Index line, const Entry &a, const Entry &b) const {
    auto compare = [&](CmpIPredicate predicate, Value lhs, Value rhs) {
      return k.make<arith::CmpIOp>(predicate, lhs, rhs);
    };
    Value isTie = compare(CmpIPredicate::eq, a.order, b.order), winsTie = a.position < b.position;
    auto byLabel = [&] {
      Value first = k.read(sort.labels, locate(line, a.position, length));
      Value second = k.read(sort.labels, locate(line, b.position, length));
      return Lanes{k.select(compare(CmpIPredicate::eq, first, second), winsTie,
                            compare(CmpIPredicate::slt, first, second))};
    };
    if (sort.labels)
      winsTie = k.choose(k.both(isTie, k.both(a.position < length, b.position < length)), byLabel,
                         winsTie)[0];
    return k.select(isTie, winsTie, compare(CmpIPredicate::ult, a.order, b.order));
  }

  void sortTiles(const Runs &runs) {
    int64_t tile = runs.span, tiles = lines * runs.perLine;
    // A block takes several short tiles.
    int64_t slots = std::max(
        tile, std::clamp<int64_t>(llvm::PowerOf2Ceil(tiles * tile), 2 * kWarpSize, 2 * kBlockSize));
    int64_t threads = std::min(slots / 2, kBlockSize);
    DeviceKernel k(device, "sort", divideUp(tiles * tile, slots) * threads, threads,
                   getLargestIndex());
    DeviceKernel::SharedArray orders = k.allocateShared(orderType, slots);
    DeviceKernel::SharedArray positions = k.allocateShared(positionType, slots);
    auto get = [&](Index slot) {
      return Entry{k.read(orders, slot), k.toIndex(k.read(positions, slot))};
    };
    auto set = [&](Index slot, const Entry &entry) {
      k.write(orders, slot, entry.order);
      k.write(positions, slot, toStored(k, entry.position));
    };
    auto forEach = [&](int64_t count, function_ref<void(Index)> body) {
      k.repeat(count / threads, [&](Index step) { body(step * threads + k.getThread()); });
    };
    auto getTile = [&](Index slot) { return k.getBlock() * (slots / tile) + slot / tile; };
    auto getLine = [&](Index slot) { return getTile(slot) / runs.perLine; };

    forEach(slots, [&](Index slot) {
      Index position = getTile(slot) % runs.perLine * tile + slot % tile;
      Value isReal = k.both(getTile(slot) < tiles, position < length);
      Value key = k.read(sort.keys, locate(getLine(slot), position, length), 1, isReal)[0];
      set(slot, {k.select(isReal, getOrder(k, key), scalar::integer(k, orderType, -1)),
                 {k, k.select(isReal, position, k.number(length))}});
    });
    k.barrier();
    k.repeat(llvm::Log2_64(tile), [&](Index stage) {
      k.loop(k.number(0), stage + 1, 1, [&](Value round) {
        Index distance = k.number(1) << (stage - Index(k, round));
        forEach(slots / 2, [&](Index pair) {
          Index low = pair * 2 - (pair & (distance - 1)), high = low + distance;
          Entry a = get(low), b = get(high);
          Value descends = ((low % tile >> (stage + 1)) & 1).equals(1);
          k.when(k.make<arith::XOrIOp>(precedes(k, getLine(low), b, a), descends), [&] {
            set(low, b);
            set(high, a);
          });
        });
        k.barrier();
      });
    });
    forEach(slots, [&](Index slot) {
      put(k, runs, getLine(slot), getTile(slot) % runs.perLine, slot % tile, get(slot));
    });
    k.finish();
  }

  void merge(const Runs &from, const Runs &to) {
    int64_t threads = lines * from.perLine * from.room;
    DeviceKernel k(device, "merge", threads, 0, getLargestIndex());
    k.inFirstThreads(threads, [&] {
      Index slot = k.getGlobalThread(), place = slot % from.room;
      Index run = slot / from.room % from.perLine, line = slot / (from.room * from.perLine);
      auto countEntries = [&](Index which) {
        return (k.number(length) - (which * from.span).min(length)).min(from.room);
      };
      auto get = [&](Index at) {
        return Entry{k.read(from.orders, at), k.toIndex(k.read(from.positions, at))};
      };
      k.when(place < countEntries(run), [&] {
        Entry entry = get(slot);
        Index other = run ^ 1, first = (line * from.perLine + other) * from.room;
        int64_t top = llvm::Log2_64(from.room);
        auto halve = [&](Value step, ValueRange known) {
          Index probe = Index(k, known[0]) + (k.number(int64_t{1} << top) >> Index(k, step));
          auto test = [&] {
            return Lanes{
                k.select(precedes(k, line, get(first + probe - 1), entry), probe, known[0])};
          };
          return SmallVector<Value>(k.choose(countEntries(other) >= probe, test, known));
        };
        Value before = k.fold(k.number(0), k.number(top + 1), 1, Value(k.number(0)), halve)[0];
        put(k, to, line, run / 2, place + Index(k, before), entry);
      });
    });
    k.finish();
  }
};

} // namespace

void emitSort(Device &device, const Sort &sort) {
  if (getLength(sort.sortedKeys) == 0)
    return;
  suitsRadixSort(sort) ? emitRadixSort(device, sort) : MergeSorter(device, sort).emit();
}

} // namespace vmesh::cuda
