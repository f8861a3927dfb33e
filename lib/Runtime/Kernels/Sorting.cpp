//===- Sorting.cpp - A sort and a selection that can be interrupted -------===//
//
// The standard library's cannot be. So a long range is first split as by quicksort, a piece at a
// time, until the library can finish each part in a few milliseconds.
//
//===----------------------------------------------------------------------===//

#include "Sorting.h"

#include <array>
#include <optional>
#include <random>

namespace vmesh::rt {

constexpr int64_t kPiece = 1 << 15;

/// The median of one entry from each part of the range. They are drawn, so that no period in the
/// data makes every split uneven.
static SortEntry choosePivot(std::span<const SortEntry> entries) {
  std::array<SortEntry, 63> sample;
  std::minstd_rand draw(entries.size());
  size_t part = entries.size() / sample.size();
  for (size_t i = 0; i < sample.size(); ++i)
    sample[i] = entries[i * part + draw() % part];
  std::sort(sample.begin(), sample.end());
  return sample[sample.size() / 2];
}

/// Moves the lesser entries to the front, and returns their count, which is neither none nor all.
static std::optional<size_t> split(std::span<SortEntry> entries, Pace &pace) {
  auto isLess = [pivot = choosePivot(entries)](const SortEntry &entry) { return entry < pivot; };
  auto low = entries.begin(), high = entries.end();
  while (high - low > 2 * kPiece) {
    if (!pace.allows(2 * kPiece))
      return std::nullopt;
    for (auto lowEnd = low + kPiece, highEnd = high - kPiece;; std::iter_swap(low++, --high)) {
      while (low != lowEnd && isLess(*low))
        ++low;
      while (high != highEnd && !isLess(high[-1]))
        --high;
      if (low == lowEnd || high == highEnd)
        break;
    }
  }
  return std::partition(low, high, isLess) - entries.begin();
}

bool sortEntries(std::span<SortEntry> entries, Pace &pace) {
  while (std::ssize(entries) > 2 * kPiece) {
    std::optional<size_t> cut = split(entries, pace);
    if (!cut)
      return false;
    std::span shorter = entries.first(*cut), longer = entries.subspan(*cut);
    if (shorter.size() > longer.size())
      std::swap(shorter, longer);
    if (!sortEntries(shorter, pace))
      return false;
    entries = longer;
  }
  std::sort(entries.begin(), entries.end());
  return pace.allows(std::ssize(entries));
}

bool selectEntries(std::span<SortEntry> entries, size_t count, Pace &pace) {
  while (std::ssize(entries) > 2 * kPiece && count < entries.size()) {
    std::optional<size_t> cut = split(entries, pace);
    if (!cut)
      return false;
    entries = count < *cut ? entries.first(*cut) : entries.subspan(*cut);
    count -= count < *cut ? 0 : *cut;
  }
  std::nth_element(entries.begin(), entries.subspan(count).begin(), entries.end());
  return pace.allows(std::ssize(entries));
}

} // namespace vmesh::rt
