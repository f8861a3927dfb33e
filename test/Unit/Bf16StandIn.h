//===- Bf16StandIn.h - The bf16 instructions, on a CPU that has only AVX-512 ===//

#pragma once

#include <csignal>
#include <cstdint>

namespace vmesh::test {

/// While it lives, an instruction of AMX or a vdpbf16ps that the CPU refuses is decoded, and done
/// in plain code, as Intel's manual defines it. So the machine code that runs is the real thing.
class Bf16StandIn {
public:
  Bf16StandIn();
  ~Bf16StandIn();
  Bf16StandIn(const Bf16StandIn &) = delete;
  Bf16StandIn &operator=(const Bf16StandIn &) = delete;

  /// How many instructions that multiply have been done so.
  static int64_t countProducts();

private:
  struct sigaction before{};
};

} // namespace vmesh::test
