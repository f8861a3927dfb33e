//===- Streams.cpp - A rank's two streams, and the order between them -----===//

#include "Streams.h"

#include <algorithm>

namespace vmesh::rt::cuda {

static bool conflict(const Access &a, const Access &b) {
  return (a.isWrite || b.isWrite) &&
         std::max(a.start, b.start) < std::min(a.start + a.bytes, b.start + b.bytes);
}

Status Streams::initialize() {
  // Peers wait for a transfer, so its blocks go ahead of those of kernels. Lower is sooner.
  VMESH_TRY(moveInto(kernels, device.createStream(0)));
  VMESH_TRY(moveInto(transfers, device.createStream(-1)));
  return moveInto(kernelsDone, device.createEvent());
}

Status Streams::beginKernel(std::span<const Access> accesses) {
  ++begun;
  for (size_t count = pending.size(); count > 0; --count)
    if (std::ranges::find_first_of(accesses, pending[count - 1].accesses, conflict) !=
        accesses.end())
      return awaitFirst(count);
  return {};
}

Status Streams::awaitFirst(size_t count) {
  if (count == 0)
    return {};
  VMESH_TRY(
      VMESH_DRIVER(device.api, cuStreamWaitEvent, kernels.get(), pending[count - 1].done.get(), 0));
  // A wait is for what the event held at the time, so the event can be used again at once.
  for (; count > 0; --count) {
    spareEvents.push_back(std::move(pending.front().done));
    pending.pop_front();
  }
  return {};
}

Status Streams::beginTransfer() {
  ++begun;
  VMESH_TRY(VMESH_DRIVER(device.api, cuEventRecord, kernelsDone.get(), kernels.get()));
  return VMESH_DRIVER(device.api, cuStreamWaitEvent, transfers.get(), kernelsDone.get(), 0);
}

Status Streams::endTransfer(std::vector<Access> accesses) {
  Owned<CUevent> done;
  if (spareEvents.empty()) {
    VMESH_TRY(moveInto(done, device.createEvent()));
  } else {
    done = std::move(spareEvents.back());
    spareEvents.pop_back();
  }
  VMESH_TRY(VMESH_DRIVER(device.api, cuEventRecord, done.get(), transfers.get()));
  pending.push_back({std::move(accesses), std::move(done)});
  // Every launch searches the list.
  constexpr size_t kMaxPending = 64;
  return awaitFirst(pending.size() > kMaxPending ? 1 : 0);
}

Status Streams::copy(void *target, const void *source, int64_t bytes) {
  if (bytes == 0 || target == source)
    return {};
  return VMESH_DRIVER(device.api, cuMemcpyDtoDAsync, toAddress(target), toAddress(source), bytes,
                      transfers.get());
}

void Streams::drain() {
  for (CUstream stream : {kernels.get(), transfers.get()})
    if (stream)
      device.api.cuStreamSynchronize(stream);
  pending.clear();
}

} // namespace vmesh::rt::cuda
