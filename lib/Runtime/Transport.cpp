//===- Transport.cpp - What processes do together between programs --------===//

#include "vmesh/Runtime/Transport.h"

namespace vmesh::rt {

Status runTogether(Transport &transport, const std::function<Status(Communicator &)> &body) {
  int64_t rank = transport.getLocalRanks().front();
  Communicator &communicator = transport.getCommunicator(rank);
  transport.beginRun();
  if (Status status = body(communicator); !status)
    communicator.fail(status.getError().message);
  transport.finishRank(rank);
  return transport.endRun();
}

Status agree(Transport *peers, const Status &own) {
  return peers ? runTogether(*peers, [&](Communicator &) { return own; }) : own;
}

} // namespace vmesh::rt
