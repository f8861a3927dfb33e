//===- Streams.h - A rank's two streams, and the order between them -------===//
//
// Kernels go on one stream and transfers on the other. A transfer waits for the kernels before it.
// A kernel waits only for the transfers whose memory it meets, and so overlaps with the rest.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Device.h"

#include <deque>

namespace vmesh::rt::cuda {

struct Access {
  CUdeviceptr start;
  int64_t bytes;
  bool isWrite;

  static Access reading(const void *data, int64_t bytes) { return {toAddress(data), bytes, false}; }
  static Access writing(const void *data, int64_t bytes) { return {toAddress(data), bytes, true}; }
};

class Streams {
public:
  explicit Streams(Device &device) : device(device) {}
  Status initialize();

  Device &getDevice() const { return device; }
  CUstream getKernelStream() const { return kernels.get(); }
  CUstream getTransferStream() const { return transfers.get(); }

  /// The kernels and transfers that have been begun so far.
  int64_t countBegun() const { return begun; }

  Status beginKernel(std::span<const Access> accesses);
  /// Everything on the transfer stream goes between these two.
  Status beginTransfer();
  Status endTransfer(std::vector<Access> accesses);
  /// Within this device, on the transfer stream.
  Status copy(void *target, const void *source, int64_t bytes);

  /// Orders the kernel stream after every transfer.
  Status join() { return awaitFirst(pending.size()); }
  /// Blocks until both streams are idle, whatever state a failure has left them in.
  void drain();

private:
  struct PendingTransfer {
    std::vector<Access> accesses;
    Owned<CUevent> done;
  };
  Status awaitFirst(size_t count);

  Device &device;
  Owned<CUstream> kernels, transfers;
  Owned<CUevent> kernelsDone;
  /// Oldest first.
  std::deque<PendingTransfer> pending;
  std::vector<Owned<CUevent>> spareEvents;
  int64_t begun = 0;
};

} // namespace vmesh::rt::cuda
