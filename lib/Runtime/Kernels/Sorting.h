//===- Sorting.h - A sort and a selection that can be interrupted ---------===//

#pragma once

#include "Pace.h"

#include <compare>
#include <span>

namespace vmesh::rt {

/// Keys of every type are sorted as integers in the same order, so that one sort serves all. No two
/// entries have the same position.
struct SortEntry {
  uint64_t order;
  int64_t label, position;
  auto operator<=>(const SortEntry &) const = default;
};

// Both return false if the run has stopped, and leave the entries in any order then.

bool sortEntries(std::span<SortEntry> entries, Pace &pace);
/// As std::nth_element: the `count` least come first, and the next one straight after them.
bool selectEntries(std::span<SortEntry> entries, size_t count, Pace &pace);

} // namespace vmesh::rt
