//===- Counters.cpp - The emulator's counters as text ---------------------===//

#include "vmesh/Emulator/Counters.h"

namespace vmesh::emu {

std::string Counters::str() const {
  std::string text;
  auto add = [&](const std::string &name, uint64_t number) {
    text += name + ": " + std::to_string(number) + "\n";
  };
  auto addTraffic = [&](const std::string &name, const Traffic &traffic) {
    add(name + ", as requested", traffic.requested);
    add(name + ", in sectors by block", traffic.byBlock);
    add(name + ", in sectors by launch", traffic.byLaunch);
  };
  add("launches", launches);
  add("graph launches", graphLaunches);
  add("host synchronizations", synchronizations);
  add("allocations", allocations);
  add("bytes allocated", allocatedBytes);
  add("kernels", kernels);
  addTraffic("bytes read by kernels", kernelReads);
  addTraffic("bytes written by kernels", kernelWrites);
  add("bytes copied to devices", bytesToDevice);
  add("bytes copied to the host", bytesToHost);
  add("bytes copied on devices", bytesOnDevices);
  add("matmuls", matmuls);
  add("bytes of matmuls", matmulBytes);
  add("collectives", collectives);
  add("bytes of collectives", collectiveBytes);
  return text;
}

} // namespace vmesh::emu
