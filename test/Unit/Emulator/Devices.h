//===- Devices.h - A fixture that calls the emulator's driver -------------===//

#pragma once

#include "vmesh/Emulator/Emulator.h"
#include "vmesh/Runtime/CudaLibraries.h"

#include <gtest/gtest.h>

#include <array>
#include <vector>

namespace vmesh::test {

using Ints = std::vector<int32_t>;
using Floats = std::vector<float>;

/// What memory holds before anything writes it.
constexpr int32_t kPoison = 0x7FFF7FFF;

/// What the driver said.
struct Answer {
  CUresult code;
  std::string message;
};
testing::AssertionResult says(const Answer &answer, CUresult code, std::string_view words);

struct Shape3 {
  unsigned x = 1, y = 1, z = 1;
};

/// Three devices of 1 MiB, each with a stream. The first is current.
class Devices : public testing::Test {
protected:
  static constexpr int kNumDevices = 3;
  static emu::Options getOptions() { return {kNumDevices, 1 << 20}; }

  void SetUp() override;
  void TearDown() override;
  /// Makes a device current, and `stream` its stream.
  void use(int device);
  /// Releases all the contexts and starts again, which is the only way out of a fault.
  void restart();
  CUstream createStream();

  Answer answer(CUresult code);
  Answer synchronize() { return answer(cu.cuStreamSynchronize(stream)); }

  CUdeviceptr allocate(size_t bytes);
  template <typename T>
  CUdeviceptr upload(const std::vector<T> &values) {
    CUdeviceptr memory = allocate(values.size() * sizeof(T));
    write(memory, values.data(), values.size() * sizeof(T));
    return memory;
  }
  template <typename T = int32_t>
  std::vector<T> download(CUdeviceptr memory, size_t count) {
    std::vector<T> values(count);
    read(values.data(), memory, count * sizeof(T));
    return values;
  }

  /// A module with a kernel @k(ptr %out, ptr %in) of this body. In it %t is the thread's x and
  /// %b the block's, and %o and %i point to the 32-bit elements at the global x.
  static std::string wrap(const std::string &body, const std::string &globals = "");
  CUfunction load(const std::string &module);
  Answer launch(CUfunction kernel, Shape3 grid, Shape3 block, CUdeviceptr out, CUdeviceptr in = 0,
                unsigned sharedBytes = 0);

  rt::DriverApi cu;
  CUstream stream = nullptr;
  std::array<CUcontext, kNumDevices> contexts{};
  std::array<CUstream, kNumDevices> streams{};

private:
  void write(CUdeviceptr to, const void *from, size_t bytes);
  void read(void *to, CUdeviceptr from, size_t bytes);
};

inline void *toPointer(CUdeviceptr address) {
  return reinterpret_cast<void *>(address); // NOLINT(performance-no-int-to-ptr)
}

} // namespace vmesh::test

/// Every library's status for success is 0.
#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0)
