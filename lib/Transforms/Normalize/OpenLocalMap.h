//===- OpenLocalMap.h - A local_map as ops of its function ----------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/LocalOps.h"

namespace vmesh {

void openLocalMap(LocalMapOp map);

} // namespace vmesh
