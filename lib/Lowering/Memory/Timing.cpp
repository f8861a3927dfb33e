//===- Timing.cpp - The time that an op on buffers is expected to take ----===//

#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Dialect/Kernel/IR/Work.h"
#include "vmesh/Lowering/Memory/Schedule.h"

namespace vmesh {

double predictSeconds(Operation *op, const Machine &machine) {
  constexpr double kStart = 1e-6;
  if (kernel::holdsSteps(op) && !isa<kernel::LibraryOp>(op)) {
    double turn = 0;
    for (Region &region : op->getRegions())
      for (Operation &inner : region.getOps())
        turn += predictSeconds(&inner, machine);
    return turn * kernel::getTurns(op);
  }
  kernel::Work work(op);
  if (work.communicates) {
    kernel::Traffic traffic(op, machine.mesh);
    Hardware::Link link = machine.getLink(traffic.axes);
    return link.latency + traffic.sentBytes / link.bandwidth;
  }
  const Hardware &rates = machine.hardware;
  double arithmetic =
      (work.flops - work.halfFlops) / rates.flops + work.halfFlops / rates.halfFlops;
  return work.bytes == 0 ? 0 : kStart + std::max(arithmetic, work.bytes / rates.memoryBandwidth);
}

} // namespace vmesh
