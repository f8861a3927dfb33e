//===- Worlds.h - The world that the flags ask for ------------------------===//

#pragma once

#include "Flags.h"
#include "Processes.h"
#include "vmesh/Runtime/World.h"

namespace vmesh {

/// Refuses a --target and a --comm that do not go together.
Status checkWorldFlags(const Flags &flags);

/// Whether the ranks are processes that mpirun started.
bool usesProcesses(const Flags &flags);
CompileTarget getCompileTarget(const Flags &flags);

/// Every process must call this.
Result<std::unique_ptr<rt::World>> createWorld(const Flags &flags, const Processes &processes,
                                               const MeshShape &mesh);

} // namespace vmesh
