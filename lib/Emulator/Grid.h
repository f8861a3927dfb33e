//===- Grid.h - Runs the blocks and threads of one launch -----------------===//

#pragma once

#include "Fiber.h"
#include "Kernel.h"
#include "Memory.h"
#include "vmesh/Emulator/Counters.h"

namespace vmesh::emu {

struct Launch {
  const Kernel *kernel;
  int device;
  Dim3 grid, block;
  uint64_t dynamicSharedBytes;
  std::vector<std::byte> parameters;
};

/// What launches share. They run one at a time.
struct Processor {
  std::vector<std::unique_ptr<Fiber>> fibers;
  /// Each block has a serial number, with which it marks the sectors that it touches.
  uint32_t lastBlock = 0;
};

/// `order` picks one of the orders in which blocks and threads run. None is ascending.
Fault runGrid(const Launch &launch, unsigned order, Processor &processor, Memory &memory,
              Counters &counters);

} // namespace vmesh::emu
