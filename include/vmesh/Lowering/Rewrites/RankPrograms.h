//===- RankPrograms.h - The functions that a target is to lower -----------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

/// Those with a body that do not take buffers yet. Fails, with an error, unless each is one rank's
/// program or has no mesh, and holds only ops in their core forms.
FailureOr<SmallVector<func::FuncOp>> getRankPrograms(ModuleOp module);

} // namespace vmesh
