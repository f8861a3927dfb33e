//===- Hardware.h - The rates that turn work into time --------------------===//

#pragma once

#include "vmesh/Base/Result.h"
#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#include <map>

namespace vmesh {

/// In seconds, bytes and bytes a second. All is for one rank.
struct Hardware {
  struct Link {
    double latency, bandwidth;
  };

  /// From items between commas: the name of a device, and then any `rate=number` that differ from
  /// its own. docs/planning.md lists both. With no name it is a CPU.
  static Result<Hardware> parse(StringRef text);

  double flops, halfFlops, memoryBandwidth;
  double memory = INFINITY;
  /// What all ranks have between them.
  double sharedMemory = INFINITY;
  /// How many consecutive ranks `node` joins. `network` joins the rest.
  double nodeSize = INFINITY;
  Link node, network;
  /// By the name of an axis. A rate that is NaN is left to the two above.
  std::map<std::string, Link> axes;
};

/// Hardware, with a mesh laid over it.
struct Machine {
  /// For the mesh of `function`. A failure is a diagnostic.
  static FailureOr<Machine> get(Operation *function, StringRef hardware);

  /// The worst of those along `axes`.
  Hardware::Link getLink(AxisSet axes) const;
  /// A rank's.
  double getCapacity() const;

  Hardware hardware;
  MeshShape mesh;
  SmallVector<Hardware::Link> links;
};

/// From `4096`, `1.5GiB` or `80GB`. It is at least one byte.
Result<int64_t> parseBytes(StringRef text);

} // namespace vmesh
