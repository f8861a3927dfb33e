//===- WireTransport.cpp - Ranks as processes, joined by a wire -----------===//

#include "SwapCollectives.h"

namespace vmesh::rt {
namespace {

/// The process has one rank, so it is its own communicator.
class WireTransport final : public Transport, Communicator {
public:
  WireTransport(MeshShape mesh, std::shared_ptr<Wire> shared)
      : mesh(std::move(mesh)), wire(std::move(shared)), protocol(*wire) {}

  const MeshShape &getMesh() const override { return mesh; }
  std::vector<int64_t> getLocalRanks() const override { return {getRank()}; }
  int64_t countRanksOnMachine() const override { return wire->countRanksOnMachine(); }
  int64_t countRanksOnCores() const override { return wire->countRanksOnCores(); }
  Communicator &getCommunicator(int64_t) override { return *this; }

  void beginRun() override { protocol.begin(); }
  void finishRank(int64_t) override { protocol.announceEnd(); }
  Status endRun() override { return protocol.end(); }

private:
  int64_t getRank() const override { return wire->getRank(); }

  void run(const Collective &call, const void *input, void *output) override {
    if (!protocol.hasFailed())
      bytesMoved += runBySwaps(
          protocol, staging, getGroup(call.axes), mesh.getIndexInGroup(getRank(), call.axes), call,
          static_cast<const std::byte *>(input), static_cast<std::byte *>(output));
  }

  void send(const Message &message, const void *data) override {
    int64_t target = getGroup(message.axes)[message.peer];
    bytesMoved += target == getRank() ? 0 : message.type.getByteSize();
    protocol.send(target, message, data);
  }

  void receive(const Message &message, void *data) override {
    protocol.receive(getGroup(message.axes)[message.peer], message, data);
  }

  void fail(std::string message) override { protocol.fail(std::move(message)); }

  bool hasFailed() const override {
    protocol.listen();
    return protocol.hasFailed();
  }

  const std::vector<int64_t> &getGroup(AxisSet axes) {
    std::vector<int64_t> &group = groups[axes];
    if (group.empty())
      group = mesh.getGroup(getRank(), axes);
    return group;
  }

  MeshShape mesh;
  std::shared_ptr<Wire> wire;
  mutable WireProtocol protocol;
  Staging staging;
  std::map<AxisSet, std::vector<int64_t>> groups;
};

} // namespace

Result<std::unique_ptr<Transport>> createWireTransport(const MeshShape &mesh,
                                                       std::shared_ptr<Wire> wire) {
  if (mesh.getNumRanks() != wire->getSize())
    return Error{"the mesh has " + std::to_string(mesh.getNumRanks()) + " rank(s), but " +
                 std::to_string(wire->getSize()) +
                 " process(es) were started; start one for each rank"};
  return std::unique_ptr<Transport>(std::make_unique<WireTransport>(mesh, std::move(wire)));
}

} // namespace vmesh::rt
