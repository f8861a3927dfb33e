//===- BlockKernels.h - Launching the kernels of Kernels/Blocks.cpp -------===//

#pragma once

#include "Module.h"
#include "Streams.h"

#include <optional>

namespace vmesh::rt::cuda {

/// They run on the transfer stream.
class BlockKernels {
public:
  BlockKernels(Streams &streams, bool asBitcode) : streams(streams), asBitcode(asBitcode) {}

  /// Comes before the others. The first call may wait for the device, so no transfer may be under
  /// way that a peer has yet to join.
  Status load();

  /// Combines `size` blocks of `count` elements, in order.
  Status combine(ElementType element, Combiner combiner, const void *blocks, void *out,
                 int64_t size, int64_t count);
  /// Transposes a matrix whose entries are runs of bytes.
  Status transpose(const void *in, void *out, int64_t rows, int64_t columns, int64_t runBytes);

private:
  Status launch(const std::string &name, int64_t threads, std::span<const uint64_t> parameters);

  Streams &streams;
  bool asBitcode;
  std::optional<Module> module;
};

} // namespace vmesh::rt::cuda
