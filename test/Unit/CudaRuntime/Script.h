//===- Script.h - Programs whose entry function is written by hand --------===//

#pragma once

#include "Spy.h"
#include "vmesh/Runtime/Communicator.h"
#include "vmesh/Runtime/ShardedArray.h"

#include <gtest/gtest.h>

namespace vmesh::test {

using Numbers = std::vector<int64_t>;

/// The kernels work on buffers of so many i64.
constexpr int64_t kLength = 4, kBytes = kLength * 8;

/// What the entry function of one rank can do. Numbers name buffers.
struct Frame {
  rt::Rank *rank;
  void *const *buffers;

  int64_t getIndex() const;
  void run(const rt::Collective &collective, int input, int output) const;
  void allReduce(int input, int output, const char *site = "sum: error: ", AxisSet axes = 1) const;
  void send(int buffer, int64_t peer, int64_t tag, int64_t length = kLength) const;
  void receive(int buffer, int64_t peer, int64_t tag) const;
  /// The kernels of Kernels/Samples.cpp.
  void addSeed(int input, int output, int64_t threads = kLength) const;
  void checkBelow(int buffer, int64_t limit, const char *site) const;
};

class Script {
public:
  using Body = std::function<void(const Frame &)>;

  Script(rt::World &world, int numBuffers, Body body, int64_t bytes = kBytes);

  /// The message of the run's failure, or nothing.
  std::string run(uint64_t seed = 0);
  /// Returns the old buffer, so that the caller can keep its address in use.
  rt::ShardedArray replaceBuffer(int buffer);

  template <typename T>
  void set(int buffer, int64_t rank, const std::vector<T> &values) {
    EXPECT_TRUE(
        world.write(rank, arrays[buffer].getShard(rank), values.data(), values.size() * sizeof(T)));
  }
  template <typename T = int64_t>
  std::vector<T> get(int buffer, int64_t rank, int64_t count = kLength) {
    std::vector<T> values(count);
    EXPECT_TRUE(world.read(rank, values.data(), arrays[buffer].getShard(rank), count * sizeof(T)));
    return values;
  }

  /// Buffer 0 of rank r starts as 10r, 10r + 1, and so on.
  static Numbers getInitial(int64_t rank, int64_t plus = 0);

  rt::Program program;

private:
  rt::ShardedArray allocate();

  rt::World &world;
  Body body;
  int64_t bytes;
  std::vector<rt::ShardedArray> arrays;
};

template <typename T>
T take(Result<T> result) {
  if (!result)
    throw std::runtime_error(result.getError().message);
  return std::move(*result);
}

template <typename T>
std::string getMessage(const Result<T> &result) {
  return result ? "" : result.getError().message;
}

inline std::unique_ptr<rt::World> createWorld(const Shape &mesh, const rt::CudaOptions &options) {
  return take(rt::createCudaWorld(MeshShape(mesh), options));
}

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

} // namespace vmesh::test
