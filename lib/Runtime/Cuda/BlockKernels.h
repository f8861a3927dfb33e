//===- BlockKernels.h - Launching the kernels of Kernels/Blocks.cpp -------===//

#pragma once

#include "Module.h"

#include <optional>

namespace vmesh::rt::cuda {

class BlockKernels {
public:
  BlockKernels(Device &device, CUstream stream, bool asBitcode)
      : device(device), stream(stream), asBitcode(asBitcode) {}

  /// Comes before the others. The first call may wait for the device, so no transfer may be under
  /// way that a peer has yet to join.
  Status load();

  /// Combines `size` blocks of `count` elements, in order.
  Status combine(ElementType element, Combiner combiner, const void *blocks, void *out,
                 int64_t size, int64_t count);
  /// Transposes a matrix whose entries are runs of bytes.
  Status transpose(const void *in, void *out, int64_t rows, int64_t columns, int64_t runBytes);
  /// Writes the addresses of `count` blocks that follow each other.
  Status listBlocks(void *out, const void *first, int64_t bytes, int64_t count);

private:
  Status launch(const std::string &name, int64_t threads, std::span<const uint64_t> parameters);

  Device &device;
  CUstream stream;
  bool asBitcode;
  std::optional<Module> module;
};

} // namespace vmesh::rt::cuda
