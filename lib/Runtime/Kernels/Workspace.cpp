//===- Workspace.cpp - Launching a kernel that may need more than the scratch memory ===//

#include "Workspace.h"

namespace vmesh::rt {

void launchWithWorkspace(Rank &rank, int64_t tasks, double work, int64_t bytes,
                         const std::string &user,
                         const std::function<void(int64_t, int64_t, void *)> &run) {
  std::atomic<bool> lacksMemory = false;
  auto runRange = [&](int64_t begin, int64_t end, void *scratch) {
    if (bytes <= kScratchBytes)
      return run(begin, end, scratch);
    if (Result<Buffer> memory = Buffer::allocate(bytes))
      return run(begin, end, memory->data());
    lacksMemory = true;
  };
  KernelFn kernel = [](void *const *operands, int64_t begin, int64_t end, void *scratch) {
    (*static_cast<decltype(runRange) *>(operands[0]))(begin, end, scratch);
  };
  void *operand = &runRange;
  vmesh_rt_launch(&rank, kernel, &operand, tasks, static_cast<int64_t>(std::min(work, 1e18)));
  if (lacksMemory)
    rank.communicator.fail("error: out of memory: " + user + " needs another " +
                           formatBytes(static_cast<double>(bytes)));
}

} // namespace vmesh::rt
