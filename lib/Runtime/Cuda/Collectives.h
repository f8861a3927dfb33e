//===- Collectives.h - Every collective, on any link ----------------------===//

#pragma once

#include "BlockKernels.h"
#include "Link.h"
#include "Staging.h"

namespace vmesh::rt::cuda {

/// What a collective is made of.
struct TransferTools {
  Streams &streams;
  Link &link;
  BlockKernels &kernels;
  Staging &staging;
};

/// Queues `rank`'s part of a collective that its group has agreed on.
Status queueCollective(const TransferTools &tools, const MeshShape &mesh, int64_t rank,
                       const Collective &collective, const void *input, void *output);

} // namespace vmesh::rt::cuda
