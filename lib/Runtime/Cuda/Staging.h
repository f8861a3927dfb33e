//===- Staging.h - Device memory that only the transfer stream uses -------===//

#pragma once

#include "Device.h"

namespace vmesh::rt::cuda {

/// One stream orders all uses, so a block may be lent again as soon as the host is done with it.
/// Blocks are kept, because graphs hold their addresses, and the first that fits is taken, so that
/// a repeated run needs no new one.
class Staging {
public:
  explicit Staging(Device &device) : device(device) {}

  /// The block is lent for as long as the result lives.
  Result<Memory> borrow(int64_t bytes) {
    for (const auto &[memory, size] : blocks)
      if (size >= bytes && memory.use_count() == 1)
        return memory;
    // At most an eighth is wasted, and a run of growing sizes needs few blocks.
    int64_t step = std::bit_ceil<uint64_t>(bytes / 16 + 1);
    int64_t size = (bytes + step - 1) / step * step;
    Result<Memory> memory = device.allocate(size);
    if (memory)
      blocks.emplace_back(*memory, size);
    return memory;
  }

  /// The stream must be idle, and no graph left.
  void clear() { blocks.clear(); }

private:
  Device &device;
  std::vector<std::pair<Memory, int64_t>> blocks;
};

} // namespace vmesh::rt::cuda
