//===- CopyLinks.cpp - Links for ranks that may share a GPU ---------------===//

#include "Hosts.h"
#include "Link.h"

namespace vmesh::rt::cuda {

Status Link::awaitKernels() {
  return VMESH_DRIVER(streams.getDevice().api, cuStreamSynchronize, streams.getKernelStream());
}

namespace {

/// A receiver copies straight from its sender's memory. Events order the two ranks' streams, so no
/// host waits for a device.
class PeerCopyLink final : public Link {
public:
  PeerCopyLink(Streams &streams, Communicator &host) : Link(streams, host) {}

  Status exchange(AxisSet axes, std::span<const Outgoing> sends,
                  std::span<const Incoming> receives) override {
    Device &device = streams.getDevice();
    CUstream stream = streams.getTransferStream();
    int64_t size = host.getMesh().getGroupSize(axes);
    int64_t self = host.getMesh().getIndexInGroup(host.getRank(), axes);

    std::vector<Offer> mine(size);
    VMESH_TRY(record(ready));
    for (const Outgoing &send : sends)
      mine[send.peer] = {&device, ready.get(), send.data};
    auto offers = gatherFromHosts<Offer>(host, axes, mine);
    VMESH_TRY(offers);
    for (const Incoming &receive : receives)
      VMESH_TRY(fetch((*offers)[receive.peer * size + self], receive));

    // A sender must not go on to overwrite what is still being read.
    VMESH_TRY(record(copied));
    CUevent event = copied.get();
    auto events = gatherFromHosts<CUevent>(host, axes, {&event, 1});
    VMESH_TRY(events);
    for (const Outgoing &send : sends)
      VMESH_TRY(VMESH_DRIVER(device.api, cuStreamWaitEvent, stream, (*events)[send.peer], 0));
    return {};
  }

private:
  struct Offer {
    const Device *device = nullptr;
    CUevent ready = nullptr;
    const std::byte *data = nullptr;
  };

  Status record(Owned<CUevent> &event) {
    Device &device = streams.getDevice();
    if (!event)
      VMESH_TRY(moveInto(event, device.createEvent()));
    return VMESH_DRIVER(device.api, cuEventRecord, event.get(), streams.getTransferStream());
  }

  Status fetch(const Offer &offer, const Incoming &receive) {
    Device &device = streams.getDevice();
    CUstream stream = streams.getTransferStream();
    VMESH_TRY(VMESH_DRIVER(device.api, cuStreamWaitEvent, stream, offer.ready, 0));
    if (offer.device == &device)
      return streams.copy(receive.data, offer.data, receive.bytes);
    VMESH_TRY(device.connectTo(*offer.device));
    return VMESH_DRIVER(device.api, cuMemcpyPeerAsync, toAddress(receive.data), device.getContext(),
                        toAddress(offer.data), offer.device->getContext(), receive.bytes, stream);
  }

  Owned<CUevent> ready, copied;
};

/// The bytes go down to the host, across its transport, and up again.
class HostCopyLink final : public Link {
public:
  HostCopyLink(Streams &streams, Communicator &host) : Link(streams, host) {}

  Status exchange(AxisSet axes, std::span<const Outgoing> sends,
                  std::span<const Incoming> receives) override {
    Device &device = streams.getDevice();
    VMESH_TRY(VMESH_DRIVER(device.api, cuStreamSynchronize, streams.getTransferStream()));
    for (const Outgoing &send : sends) {
      VMESH_TRY(reserve(send.bytes));
      VMESH_TRY(device.read(buffer.data(), send.data, send.bytes));
      host.send({axes, send.peer, 0, {ElementType::U8, {send.bytes}}}, buffer.data());
    }
    for (const Incoming &receive : receives) {
      VMESH_TRY(reserve(receive.bytes));
      host.receive({axes, receive.peer, 0, {ElementType::U8, {receive.bytes}}}, buffer.data());
      VMESH_TRY(checkRunning(host));
      VMESH_TRY(device.write(receive.data, buffer.data(), receive.bytes));
    }
    return {};
  }

private:
  Status reserve(int64_t bytes) {
    if (bytes > capacity) {
      VMESH_TRY(moveInto(buffer, Buffer::allocate(bytes)));
      capacity = bytes;
    }
    return {};
  }

  Buffer buffer;
  int64_t capacity = 0;
};

} // namespace

std::unique_ptr<Link> createPeerCopyLink(Streams &streams, Communicator &host) {
  return std::make_unique<PeerCopyLink>(streams, host);
}

std::unique_ptr<Link> createHostCopyLink(Streams &streams, Communicator &host) {
  return std::make_unique<HostCopyLink>(streams, host);
}

} // namespace vmesh::rt::cuda
