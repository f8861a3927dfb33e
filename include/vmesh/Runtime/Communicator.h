//===- Communicator.h - One rank's view of a transport --------------------===//

#pragma once

#include "vmesh/Base/Array.h"
#include "vmesh/Runtime/Abi.h"

namespace vmesh::rt {

/// A collective over the ranks that differ only along `axes`. Blocks are equal in size.
struct Collective {
  CollectiveKind kind = CollectiveKind::AllReduce;
  AxisSet axes = 0;
  ElementType element = ElementType::F32;
  Combiner combiner = Combiner::Sum;
  int64_t splitDim = -1;
  int64_t concatDim = -1;
  std::span<const int64_t> inputShape;
  const char *site = "";
  /// The root of a broadcast, or the shift of a permute.
  int64_t peer = 0;
};

/// One end of a message. `peer` is a member of the group along `axes`.
struct Message {
  AxisSet axes = 0;
  int64_t peer = 0, tag = 0;
  ArrayType type;
  const char *site = "";
};

class Communicator {
public:
  virtual ~Communicator() = default;

  virtual const MeshShape &getMesh() const = 0;
  virtual int64_t getRank() const = 0;

  /// Returns when `output` is filled, or as soon as the run has failed. Values are combined in
  /// rank order, so every rank gets the same bits on every run.
  virtual void run(const Collective &collective, const void *input, void *output) = 0;

  /// Does not wait for the receive. Messages with the same ends, axes and tag arrive in order.
  virtual void send(const Message &message, const void *data) = 0;
  virtual void receive(const Message &message, void *data) = 0;

  /// Stops every rank.
  virtual void fail(std::string message) = 0;
  virtual bool hasFailed() const = 0;

  /// The data that this rank has moved between itself and others, on a transport of the host's.
  int64_t bytesMoved = 0;
};

} // namespace vmesh::rt
