//===- Sort.cpp - Sorts and selections, by radix --------------------------===//
//
// Keys of every type are sorted as integers in the same order. They go into buckets by the leading
// bits in which they differ, and only the buckets that hold a wanted place are filled and sorted in
// their turn. That is stable, so ties go by label if the labels were sorted first. Most labels are
// the indices, and need no such step. The pages of the workspace that are not used cost nothing.
//
//===----------------------------------------------------------------------===//

#include "../Combining.h"
#include "Pace.h"
#include "Workspace.h"

#include <array>
#include <bit>
#include <numeric>
#include <utility>

using namespace vmesh;
using namespace vmesh::rt;

namespace {

struct Entry {
  uint64_t order;
  /// Within its line.
  int64_t index;
};

/// The places in the sorted line that must be right.
struct Wanted {
  int64_t begin, end;
  Wanted after(int64_t count) const { return {begin - count, end - count}; }
};

} // namespace

/// NaN is greatest, and -0 equals 0.
template <typename T>
static uint64_t getOrder(T key) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(key) ^ (std::is_signed_v<T> ? uint64_t{1} << 63 : 0);
  } else {
    using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    constexpr int kSign = sizeof(Bits) * 8 - 1;
    auto value = static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(
                     static_cast<Ordered<T>>(key)) +
                 0.0F;
    auto bits = std::bit_cast<Bits>(value);
    return std::isnan(value) ? ~Bits{0} : bits ^ (-(bits >> kSign) | Bits{1} << kSign);
  }
}

/// The inverse, which spares a read from anywhere in the line. Only `read` can tell zeros and NaNs
/// apart.
template <typename T>
static T getKey(uint64_t order, auto read) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(order ^ (std::is_signed_v<T> ? uint64_t{1} << 63 : 0));
  } else if constexpr (sizeof(T) >= 4) {
    using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    constexpr int kSign = sizeof(Bits) * 8 - 1;
    auto bits = static_cast<Bits>(order);
    auto key = std::bit_cast<T>(bits ^ (((bits >> kSign) - 1) | Bits{1} << kSign));
    return std::abs(key) > 0 ? key : read();
  } else {
    return read();
  }
}

static void sortByInsertion(Entry *entries, int64_t count) {
  // Most entries that are out of order only trade places with a neighbour, which no branch
  // predicts. One pass without branches goes first.
  if (count > 0) {
    Entry held = entries[0];
    for (int64_t i = 1; i < count; ++i) {
      Entry next = entries[i];
      uint64_t trades = -static_cast<uint64_t>(held.order > next.order);
      uint64_t orders = (held.order ^ next.order) & trades;
      int64_t indices = (held.index ^ next.index) & static_cast<int64_t>(trades);
      entries[i - 1] = {held.order ^ orders, held.index ^ indices};
      held = {next.order ^ orders, next.index ^ indices};
    }
    entries[count - 1] = held;
  }
  for (int64_t i = 1; i < count; ++i) {
    Entry entry = entries[i];
    int64_t place = i;
    for (; place > 0 && entries[place - 1].order > entry.order; --place)
      entries[place] = entries[place - 1];
    entries[place] = entry;
  }
}

static void sortInPlace(Entry *entries, Entry *spare, int64_t count, Wanted wanted, Pace &pace);

/// Puts the entries that `get` gives into `sorted`. `spare` is written only after the last `get`.
static void sortInto(auto get, Entry *sorted, Entry *spare, int64_t count, Wanted wanted,
                     Pace &pace) {
  constexpr int kMostBits = 12, kUncachedBits = 8;
  constexpr int64_t kFew = 16, kCached = 1 << 16, kAhead = 8;
  uint64_t least = UINT64_MAX, greatest = 0;
  if (count > kFew)
    pace.repeat(count, 1, [&](int64_t i) {
      least = std::min(least, get(i).order);
      greatest = std::max(greatest, get(i).order);
    });
  if (least >= greatest || pace.hasStopped()) {
    if (pace.repeat(count, 1, [&](int64_t i) { sorted[i] = get(i); }) && count <= kFew)
      sortByInsertion(sorted, count);
    return;
  }
  // Past the cache, each bucket that is being filled needs lines of the first level for itself.
  int bits =
      std::min<int>(count > kCached ? kUncachedBits : kMostBits, std::bit_width<uint64_t>(count));
  int shift = std::max(static_cast<int>(std::bit_width(greatest - least)) - bits, 0);
  auto getBucket = [=](uint64_t order) { return (order - least) >> shift; };
  size_t buckets = getBucket(greatest) + 1;

  // Each is its bucket's start, and then, as that fills, its end.
  std::array<int64_t, (1 << kMostBits) + 1> ends;
  std::fill_n(ends.begin(), buckets + 1, 0);
  if (!pace.repeat(count, 1, [&](int64_t i) { ++ends[getBucket(get(i).order) + 1]; }))
    return;
  std::partial_sum(ends.begin(), ends.begin() + buckets + 1, ends.begin());
  auto findBucket = [&](int64_t place) -> size_t {
    return std::upper_bound(&ends[1], &ends[buckets], place) - &ends[1];
  };
  size_t first = findBucket(wanted.begin), last = findBucket(wanted.end - 1);
  int64_t start = ends[first], unsorted = start;
  if (!pace.repeat(count, 1, [&](int64_t i) {
        Entry entry = get(i);
        if (size_t bucket = getBucket(entry.order); bucket - first <= last - first) {
          __builtin_prefetch(sorted + std::min(ends[bucket] + kAhead, count), /*rw=*/1);
          sorted[ends[bucket]++] = entry;
        }
      }))
    return;
  // One insertion sort serves a run of small buckets.
  for (size_t bucket = first; shift > 0 && bucket <= last && !pace.hasStopped();
       start = ends[bucket++]) {
    bool isLarge = ends[bucket] - start > kFew;
    if (!isLarge && bucket < last)
      continue;
    sortByInsertion(sorted + unsorted, (isLarge ? start : ends[bucket]) - unsorted);
    if (isLarge)
      sortInPlace(sorted + start, spare, ends[bucket] - start, wanted.after(start), pace);
    unsorted = ends[bucket];
  }
}

static void sortInPlace(Entry *entries, Entry *spare, int64_t count, Wanted wanted, Pace &pace) {
  if (pace.repeat(count, 1, [&](int64_t i) { spare[i] = entries[i]; }))
    sortInto([spare](int64_t i) { return spare[i]; }, entries, spare, count, wanted, pace);
}

/// How many entries are held at once. If few are kept, that is far less than a line.
static int64_t getRoom(int64_t length, int64_t kept) {
  constexpr int64_t kLeastRoom = 64, kRoomsWorthABar = 8;
  int64_t room = std::max(2 * kept, kLeastRoom);
  return length >= kRoomsWorthABar * room ? room : length;
}

template <typename T>
static void sortLine(const Lines &lines, int64_t line, Wanted wanted, bool isDescending,
                     void *const *buffers, Entry *entries, Pace &pace) {
  int64_t length = lines.length, step = lines.inner, room = getRoom(length, wanted.end);
  auto locate = [&](int64_t size) { return line / step * size * step + line % step; };
  const T *keys = static_cast<const T *>(buffers[0]) + locate(length);
  const int64_t *labels = static_cast<const int64_t *>(buffers[1]) + locate(length);
  uint64_t flip = isDescending ? UINT64_MAX : 0;
  auto get = [=](int64_t i) { return Entry{getOrder(keys[i * step]) ^ flip, i}; };
  uint64_t misses = 0;
  if (buffers[1] != buffers[3])
    pace.repeat(length, 1, [&](int64_t i) { misses |= labels[i * step] ^ i; });

  Entry *spare = entries + room;
  auto sortHeld = [&](int64_t count) {
    if (misses != 0) {
      pace.repeat(count, 1,
                  [&](int64_t i) { entries[i].order = getOrder(labels[entries[i].index * step]); });
      sortInPlace(entries, spare, count, {0, count}, pace);
      if (!pace.hasStopped())
        pace.repeat(count, 1, [&](int64_t i) { entries[i] = get(entries[i].index); });
    }
    sortInPlace(entries, spare, count, {0, wanted.end}, pace);
  };
  if (room == length && misses == 0) {
    sortInto(get, entries, spare, length, wanted, pace);
  } else {
    // Whenever the room is full, all but the best are dropped, and their worst is the bar.
    int64_t held = 0;
    uint64_t bar = UINT64_MAX;
    bool isRead = pace.repeat(length, 1, [&](int64_t i) {
      Entry entry = get(i);
      if (entry.order > bar || pace.hasStopped())
        return;
      if (held == room) {
        sortHeld(std::exchange(held, wanted.end));
        bar = entries[held - 1].order;
      }
      entries[held++] = entry;
    });
    if (isRead)
      sortHeld(held);
  }
  if (pace.hasStopped())
    return;
  T *sortedKeys = static_cast<T *>(buffers[2]) + locate(wanted.end);
  int64_t *sortedLabels = static_cast<int64_t *>(buffers[3]) + locate(wanted.end);
  pace.repeat(wanted.end - wanted.begin, 1, [=](int64_t i) {
    int64_t place = wanted.begin + i, index = entries[place].index;
    sortedKeys[place * step] =
        getKey<T>(entries[place].order ^ flip, [=] { return keys[index * step]; });
    sortedLabels[place * step] = misses ? labels[index * step] : index;
  });
}

void vmesh_rt_select(Rank *rank, const Lines *lines, int64_t skipped, int64_t kept,
                     int64_t descending, void *const *buffers) {
  constexpr double kWorkOfAKey = 8;
  if (skipped >= kept)
    return;
  int64_t count = lines->outer * lines->inner;
  visitElementType(static_cast<ElementType>(lines->elementType), [&]<typename T>(T) {
    launchWithWorkspace(*rank, count, kWorkOfAKey * static_cast<double>(count * lines->length),
                        2 * getRoom(lines->length, kept) * static_cast<int64_t>(sizeof(Entry)),
                        "sorting a line of " + std::to_string(lines->length) + " elements",
                        [&](int64_t begin, int64_t end, void *workspace) {
                          Pace pace;
                          for (int64_t line = begin; line < end && !pace.hasStopped(); ++line)
                            sortLine<T>(*lines, line, {skipped, kept}, descending, buffers,
                                        static_cast<Entry *>(workspace), pace);
                        });
  });
}

void vmesh_rt_sort(Rank *rank, const Lines *lines, int64_t kept, int64_t descending,
                   void *const *buffers) {
  vmesh_rt_select(rank, lines, 0, kept, descending, buffers);
}
