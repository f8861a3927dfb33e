//===- Workspace.h - Launching a kernel that may need more than the scratch memory ===//

#pragma once

#include "../Ranks/Rank.h"

#include <functional>

namespace vmesh::rt {

/// Gives `run` ranges of the tasks on the rank's threads, each with `bytes` of its own. If there is
/// no such memory the run fails, and says that `user` needs it.
void launchWithWorkspace(
    Rank &rank, int64_t tasks, double work, int64_t bytes, const std::string &user,
    const std::function<void(int64_t begin, int64_t end, void *workspace)> &run);

} // namespace vmesh::rt
