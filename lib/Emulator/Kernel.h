//===- Kernel.h - What a launch needs to know of a kernel -----------------===//

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace vmesh::emu {

/// x, y and z.
using Dim3 = std::array<uint32_t, 3>;

inline uint64_t getVolume(const Dim3 &dims) { return uint64_t(dims[0]) * dims[1] * dims[2]; }

struct Span {
  uint64_t start, bytes;
};

/// Each shared variable has a slot of addresses to itself, so that running off its end hits no
/// other. It starts at its alignment, and so is aligned to no more than it asked for.
struct SharedVariable {
  static constexpr uint64_t kWindow = 0x00E0'0000'0000'0000, kSlotBytes = 1 << 24;
  static uint64_t getSlotAddress(uint64_t slot) { return kWindow + slot * kSlotBytes; }

  std::string name;
  uint64_t bytes, alignment;
};

struct Kernel {
  std::string name;
  /// Where each parameter lies in the packed buffer.
  std::vector<Span> parameters;
  uint64_t parameterBytes = 0;
  /// The first is the dynamic shared memory, whose size the launch gives.
  std::vector<SharedVariable> shared;
  uint64_t staticSharedBytes = 0;
  uint64_t localBytes = 0;
  uint64_t maxThreads = 1024;
  std::optional<Dim3> requiredBlock;

  /// Runs one thread. Null until the kernel is compiled.
  void (*entry)(const std::byte *parameters) = nullptr;
  /// The module's constants, by their host addresses.
  std::vector<Span> constants;
};

} // namespace vmesh::emu
