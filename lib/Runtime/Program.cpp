//===- Program.cpp - A compiled function, and how to call it --------------===//

#include "vmesh/Runtime/Program.h"

namespace vmesh::rt {

double EntryType::getBytesPerRank() const {
  auto bytes = static_cast<double>(arenaBytes);
  for (const ShardedArrayType &argument : arguments)
    bytes += static_cast<double>(argument.getLocalType().getByteSize());
  for (size_t i = 0; i < results.size(); ++i)
    if (!donors[i])
      bytes += static_cast<double>(results[i].getLocalType().getByteSize());
  return bytes;
}

} // namespace vmesh::rt
