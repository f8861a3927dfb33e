//===- Processes.cpp - This process, and the others that mpirun started ---===//

#include "Processes.h"

#include "vmesh/Runtime/Wires/Mpi.h"

namespace vmesh {

using llvm::LogicalResult;

Status Processes::joinMpi() {
  Result<std::shared_ptr<rt::Wire>> opened = rt::openMpiWire();
  if (!opened)
    return opened.getError();
  wire = *opened;
  if (wire->getSize() > 1)
    peers = std::move(*rt::createWireTransport(MeshShape(Shape{wire->getSize()}), wire));
  return {};
}

Result<std::unique_ptr<rt::Transport>> Processes::createTransport(const MeshShape &mesh) const {
  Result<std::unique_ptr<rt::Transport>> transport = rt::createWireTransport(mesh, wire);
  if (!transport)
    return Error{transport.getError().message + ", with mpirun -n " +
                 std::to_string(mesh.getNumRanks())};
  return transport;
}

LogicalResult Processes::agree(LogicalResult own) {
  if (isAlone())
    return own;
  std::string text = std::exchange(heldText, "");
  if (failed(own) && !isFirst())
    text += "note: this happened on rank " + std::to_string(getRank()) + "\n";
  Status outcome = rt::agree(peers.get(), failed(own) ? Error{text} : Status());
  if (isFirst())
    llvm::errs() << (outcome ? text : outcome.getError().message);
  allKnowOfFailure = !outcome;
  return llvm::success(!allKnowOfFailure);
}

LogicalResult Processes::share(std::string &text) {
  if (isAlone())
    return llvm::success();
  if (failed(meet()))
    return llvm::failure();
  Status shared = rt::runTogether(*peers, [&](rt::Communicator &self) {
    auto broadcast = [&](void *data, int64_t bytes) {
      self.run({.kind = rt::CollectiveKind::Broadcast,
                .axes = axisBit(0),
                .element = ElementType::U8,
                .inputShape = {&bytes, 1}},
               data, data);
    };
    int64_t length = std::ssize(text);
    broadcast(&length, sizeof length);
    text.resize(length);
    broadcast(text.data(), length);
    return Status();
  });
  if (!shared)
    errors() << shared.getError().message << "\n";
  return llvm::success(static_cast<bool>(shared));
}

LogicalResult Processes::leave(LogicalResult own) {
  if (isAlone())
    return own;
  LogicalResult outcome = allKnowOfFailure ? llvm::failure() : agree(own);
  // mpirun ends all the processes once one exits with an error, so the first must have printed.
  std::ignore = rt::agree(peers.get(), {});
  return outcome;
}

} // namespace vmesh
