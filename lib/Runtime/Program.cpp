//===- Program.cpp - A compiled function, and how to call it --------------===//

#include "vmesh/Runtime/Program.h"

#include <algorithm>

namespace vmesh::rt {

bool EntryType::needsBackup(size_t result) const {
  return donors[result] &&
         std::ranges::any_of(results[result].geometry.getPlacements(), &Placement::isPartial);
}

double EntryType::getBytesPerRank() const {
  auto bytes = static_cast<double>(arenaBytes);
  for (const ShardedArrayType &argument : arguments)
    bytes += static_cast<double>(argument.getLocalType().getByteSize());
  for (size_t i = 0; i < results.size(); ++i)
    if (!donors[i] || needsBackup(i))
      bytes += static_cast<double>(results[i].getLocalType().getByteSize());
  return bytes;
}

} // namespace vmesh::rt
