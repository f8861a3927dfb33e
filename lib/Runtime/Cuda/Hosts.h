//===- Hosts.h - Small exchanges between the ranks' hosts -----------------===//

#pragma once

#include "vmesh/Runtime/Communicator.h"

namespace vmesh::rt::cuda {

inline AxisSet getAllAxes(const MeshShape &mesh) {
  return static_cast<AxisSet>((uint64_t{1} << mesh.getNumAxes()) - 1);
}

/// An error once any rank has failed. That rank's message is the one that is reported.
inline Status checkRunning(const Communicator &host) {
  if (host.hasFailed())
    return Error{"another rank has failed"};
  return {};
}

/// The values of each member of the group along `axes`, one member after another.
template <typename T>
Result<std::vector<T>> gatherFromHosts(Communicator &host, AxisSet axes, std::span<const T> mine) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::vector<T> all(host.getMesh().getGroupSize(axes) * mine.size());
  const int64_t shape[] = {static_cast<int64_t>(mine.size_bytes())};
  host.run({.kind = CollectiveKind::AllGather,
            .axes = axes,
            .element = ElementType::U8,
            .concatDim = 0,
            .inputShape = shape},
           static_cast<const void *>(mine.data()), static_cast<void *>(all.data()));
  if (Status running = checkRunning(host); !running)
    return running.getError();
  return all;
}

/// A value of each rank of the mesh.
template <typename T>
Result<std::vector<T>> gatherFromHosts(Communicator &host, const T &mine) {
  return gatherFromHosts<T>(host, getAllAxes(host.getMesh()), {&mine, 1});
}

/// Returns when every rank of the mesh has called it.
inline Status meetHosts(Communicator &host) {
  if (auto met = gatherFromHosts(host, char{}); !met)
    return met.getError();
  return {};
}

} // namespace vmesh::rt::cuda
