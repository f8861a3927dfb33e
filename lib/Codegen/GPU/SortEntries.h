//===- SortEntries.h - What the ways of sorting share ---------------------===//
//
// An entry is a key, as an unsigned integer in the same order, and its position in its line. Ties
// go by label and then by position, so no two entries are equal, and any method gives one result.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Lowering.h"

namespace vmesh::cuda {

struct Entry {
  Value order;
  /// The length of the line, for padding.
  Index position;
};

/// The sorted pieces of every line. The last step has no buffers, and writes the results.
struct Runs {
  /// Of each: how many of the line's elements it stands for, and the room that it has.
  int64_t span, room;
  int64_t perLine;
  Value orders, positions;
};

class SortEntries {
public:
  SortEntries(Device &device, const Sort &sort);

protected:
  /// Padding a line to whole runs at most doubles it, and a last run may be paired with none.
  int64_t getLargestIndex() const { return 4 * lines * length; }
  Index locate(Index line, Index position, int64_t lineLength) const;
  Value getOrder(DeviceKernel &k, Value stored) const;
  Value toStored(DeviceKernel &k, Index position) const;
  /// Makes `entry` number `place` of a run, unless the run is full by then.
  void put(DeviceKernel &k, const Runs &runs, Index line, Index run, Index place,
           const Entry &entry) const;

  Device &device;
  const Sort &sort;
  int64_t length, lines;
  Type orderType, positionType;
};

bool suitsRadixSort(const Sort &sort);
void emitRadixSort(Device &device, const Sort &sort);

} // namespace vmesh::cuda
