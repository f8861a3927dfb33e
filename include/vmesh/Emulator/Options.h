//===- Options.h - The machine that is emulated ---------------------------===//

#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace vmesh::emu {

struct Options {
  int numDevices = 256;
  uint64_t bytesPerDevice = uint64_t(16) << 30;
  /// How long a collective waits for a rank, while nothing at all happens, before it fails.
  std::chrono::milliseconds patience = std::chrono::seconds(60);
  /// This device breaks, once, at the next kernel, matmul or collective that it runs.
  std::optional<int> failingDevice;
  /// As the libraries number them. 0 is the version of their headers.
  int driverVersion = 0, ncclVersion = 0;
};

} // namespace vmesh::emu
