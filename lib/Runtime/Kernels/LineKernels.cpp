//===- LineKernels.cpp - Scans and sorts, which are not generated ---------===//
//
// Each works along the lines of one dim, and nothing fuses into it, so one compiled version for
// each element type serves every program.
//
//===----------------------------------------------------------------------===//

#include "../Combining.h"
#include "../Ranks/Rank.h"
#include "Sorting.h"

#include <array>
#include <bit>
#include <optional>

using namespace vmesh;
using namespace vmesh::rt;

/// Calls `run` for each outer index, on the rank's threads.
static void forEachGroup(Rank *rank, const Lines &lines, std::function<void(int64_t, Pace &)> run) {
  KernelFn kernel = [](void *const *operands, int64_t begin, int64_t end, void *) {
    Pace pace;
    for (int64_t group = begin; group < end && !pace.hasStopped(); ++group)
      (*static_cast<decltype(run) *>(operands[0]))(group, pace);
  };
  void *operand = &run;
  vmesh_rt_launch(rank, kernel, &operand, lines.outer, lines.outer * lines.length * lines.inner);
}

/// Runs down a tile of neighbouring lines at a time, so that memory is read in order.
template <typename T, typename Wide, typename Step>
static void scanGroup(const Lines &lines, const T *input, T *output, Step step, Pace &pace) {
  constexpr int64_t kTile = 256;
  // A long sum of f32 would lose its terms beside the running total.
  using Total = std::conditional_t<std::is_same_v<Wide, float>, double, Wide>;
  std::array<Total, kTile> totals;
  for (int64_t first = 0; first < lines.inner; first += kTile) {
    int64_t width = std::min(kTile, lines.inner - first);
    bool isDone = pace.repeat(lines.length, width, [&](int64_t i) {
      int64_t start = i * lines.inner + first;
      for (int64_t line = 0; line < width; ++line) {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): an i8 is a number, and must keep its sign.
        auto value = static_cast<Total>(static_cast<Ordered<T>>(input[start + line]));
        totals[line] = i == 0 ? value : static_cast<Total>(step(totals[line], value));
        output[start + line] = static_cast<T>(static_cast<Ordered<T>>(totals[line]));
      }
    });
    if (!isDone)
      return;
  }
}

void vmesh_rt_scan(Rank *rank, const Lines *lines, int64_t combiner, const void *input,
                   void *output) {
  visitElementType(static_cast<ElementType>(lines->elementType), [&]<typename T>(T) {
    visitCombiner<T>(static_cast<Combiner>(combiner), [&]<typename Wide>(Wide, auto step) {
      forEachGroup(rank, *lines, [&](int64_t group, Pace &pace) {
        int64_t start = group * lines->length * lines->inner;
        scanGroup<T, Wide>(*lines, static_cast<const T *>(input) + start,
                           static_cast<T *>(output) + start, step, pace);
      });
    });
  });
}

template <typename T>
static uint64_t getOrder(T key) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(key) ^ (std::is_signed_v<T> ? kSign : 0);
  } else {
    // Adding zero makes -0 equal to 0.
    double value = static_cast<double>(static_cast<Ordered<T>>(key)) + 0.0;
    auto bits = std::bit_cast<uint64_t>(value);
    return std::isnan(value) ? ~uint64_t{0} : bits & kSign ? ~bits : bits | kSign;
  }
}

/// Leaves the first `kept` of a line's entries in order, at the front of `room`. Whenever that is
/// full, all but the best `kept` are dropped. Returns false if the run has stopped first.
static bool sortLine(std::span<SortEntry> room, int64_t length, int64_t kept, Pace &pace,
                     auto getEntry) {
  auto end = room.begin(), cut = room.begin() + kept;
  std::optional<SortEntry> bestDropped;
  bool isRead = pace.repeat(length, 1, [&](int64_t i) {
    SortEntry entry = getEntry(i);
    if (bestDropped && entry > *bestDropped)
      return;
    if (end == room.end()) {
      selectEntries(room, kept, pace);
      bestDropped = *cut;
      end = cut;
    }
    *end++ = entry;
  });
  return isRead && selectEntries({room.begin(), end}, kept, pace) &&
         sortEntries(room.first(kept), pace);
}

void vmesh_rt_sort(Rank *rank, const Lines *lines, int64_t kept, int64_t descending,
                   void *const *buffers) {
  constexpr int64_t kLeastRoom = 256;
  int64_t room = std::min(lines->length, std::max(2 * kept, kLeastRoom));
  int64_t bytes = room * static_cast<int64_t>(sizeof(SortEntry));
  std::atomic<bool> lacksMemory = false;
  visitElementType(static_cast<ElementType>(lines->elementType), [&]<typename T>(T) {
    const auto *keys = static_cast<const T *>(buffers[0]);
    const auto *labels = static_cast<const int64_t *>(buffers[1]);
    forEachGroup(rank, *lines, [&](int64_t group, Pace &pace) {
      std::array<SortEntry, kLeastRoom> few;
      Result<Buffer> memory = room > kLeastRoom ? Buffer::allocate(bytes) : Buffer();
      if (!memory) {
        lacksMemory = true;
        return;
      }
      std::span entries(
          room > kLeastRoom ? reinterpret_cast<SortEntry *>(memory->data()) : few.data(), room);
      for (int64_t line = 0; line < lines->inner; ++line) {
        bool isSorted = sortLine(entries, lines->length, kept, pace, [&](int64_t i) -> SortEntry {
          int64_t position = (group * lines->length + i) * lines->inner + line;
          uint64_t order = getOrder(keys[position]);
          return {descending ? ~order : order, labels[position], position};
        });
        if (!isSorted)
          return;
        pace.repeat(kept, 1, [&](int64_t i) {
          int64_t target = (group * kept + i) * lines->inner + line;
          static_cast<T *>(buffers[2])[target] = keys[entries[i].position];
          static_cast<int64_t *>(buffers[3])[target] = entries[i].label;
        });
      }
    });
  });
  if (lacksMemory)
    rank->communicator.fail("error: out of memory: sorting a line of " +
                            std::to_string(lines->length) + " elements needs another " +
                            formatBytes(static_cast<double>(bytes)));
}
