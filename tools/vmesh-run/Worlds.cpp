//===- Worlds.cpp - The world that the flags ask for ----------------------===//

#include "Worlds.h"

namespace vmesh {

Status checkWorldFlags(const Flags &flags) {
  if (flags.target == Target::Reference && flags.comm != Comm::Threads)
    return Error{"the reference runs the global program in one process; drop --comm"};
  return {};
}

Result<std::unique_ptr<rt::World>> createWorld(const Flags &flags, const Processes &processes,
                                               const MeshShape &mesh) {
  if (flags.comm == Comm::Threads)
    return rt::createThreadWorld(mesh);
  Result<std::unique_ptr<rt::Transport>> hosts = processes.createTransport(mesh);
  if (!hosts)
    return hosts.getError();
  return rt::createCpuWorld(std::move(*hosts));
}

} // namespace vmesh
