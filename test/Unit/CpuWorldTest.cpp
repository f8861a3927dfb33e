//===- CpuWorldTest.cpp - Kernels on threads, and interrupts --------------===//

#include "vmesh/Runtime/Handles.h"
#include "vmesh/Runtime/Types.h"

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <thread>

namespace vmesh::rt {
namespace {

constexpr int64_t kTasks = 1000, kMuchWork = int64_t{1} << 40;
constexpr vmesh_placement kWhole = {VMESH_REPLICATE, 0};

std::atomic<int64_t> steps;

/// Adds one to each element, with a task for each.
void launchIncrement(Rank *rank, void *const *buffers) {
  KernelFn kernel = [](void *const *operands, int64_t begin, int64_t end, void *) {
    for (int64_t task = begin; task < end; ++task, ++steps)
      ++static_cast<int64_t *>(operands[0])[task];
  };
  vmesh_rt_launch(rank, kernel, buffers, kTasks, kMuchWork);
}

void incrementAndSum(Rank *rank, void *const *buffers) {
  struct {
    CollectiveHeader header{CollectiveKind::AllReduce, 1, VMESH_I64, VMESH_SUM, -1, -1, 0, 1};
    int64_t size = kTasks;
  } sum;
  std::fill_n(static_cast<int64_t *>(buffers[1]), kTasks, vmesh_rt_seed(rank));
  launchIncrement(rank, buffers + 1);
  vmesh_rt_collective(rank, &sum.header, buffers[1], buffers[0], "");
}

/// The last rank never ends, and the others wait for it.
void waitForEndlessLoop(Rank *rank, void *const *buffers) {
  MessageHeader header{1, 0, VMESH_I64, 0};
  if (vmesh_rt_index_in_group(rank, 1) == 0)
    return vmesh_rt_receive(rank, &header, buffers[0], 1, "");
  while (vmesh_rt_is_running(rank))
    ++steps;
}

class CpuWorld : public testing::Test {
protected:
  ~CpuWorld() override { vmesh_world_free(world); }

  void start(int64_t numRanks) {
    ranks = numRanks;
    ASSERT_FALSE(vmesh_world_create({&ranks, 1}, VMESH_DEVICE_CPU, VMESH_RANKS_THREADS, &world));
    steps = 0;
  }

  /// Gives the error, or else the result's elements if they are all equal.
  std::string call(EntryFn entry, uint64_t seed, int32_t (*mustStop)(void *) = nullptr) {
    vmesh_type type = {&kTasks, 1, VMESH_I64, {&ranks, 1}, &kWhole};
    ShardedArrayType result = *unwrap(&type);
    vmesh_program *program = wrap(
        Program{entry, {result.geometry.getMesh(), {}, {result}, {}, {std::nullopt}, kTasks * 8}},
        nullptr);
    vmesh_array *array = nullptr;
    std::array<int64_t, kTasks> values{};
    vmesh_error *error =
        vmesh_call_interruptible(world, program, nullptr, 0, &array, 1, seed, mustStop, nullptr);
    if (!error)
      error = vmesh_array_assemble(array, values.data(), sizeof values);
    bool areEqual = std::ranges::count(values, values[0]) == kTasks;
    std::string said = error      ? vmesh_error_message(error)
                       : areEqual ? std::to_string(values[0])
                                  : "the elements differ";
    vmesh_error_free(error);
    vmesh_array_free(array);
    vmesh_program_free(program);
    return said;
  }

  int64_t ranks = 0;
  vmesh_world *world = nullptr;
};

int32_t afterTenSteps(void *) { return steps >= 10; }

} // namespace

TEST_F(CpuWorld, ALongKernelRunsEachTaskOnce) {
  start(1);
  EXPECT_EQ(call(incrementAndSum, 6), "7");
  EXPECT_EQ(steps, kTasks);
}

TEST_F(CpuWorld, AnInterruptCutsALongKernelShort) {
  start(1);
  EXPECT_EQ(call(launchIncrement, 0, afterTenSteps), "error: the call was interrupted");
  EXPECT_LT(steps, kTasks / 2);
  EXPECT_EQ(call(incrementAndSum, 1), "2");
}

TEST_F(CpuWorld, AnInterruptEndsALoopAndTheRanksThatWaitForIt) {
  start(2);
  EXPECT_EQ(call(waitForEndlessLoop, 0, afterTenSteps), "error: the call was interrupted");
  EXPECT_EQ(call(incrementAndSum, 1), "4");
}

TEST_F(CpuWorld, CallsFromSeveralThreadsTakeTurns) {
  start(3);
  std::array<std::jthread, 4> callers;
  for (uint64_t seed = 0; seed < callers.size(); ++seed)
    callers[seed] = std::jthread([this, seed] {
      for (int round = 0; round < 50; ++round)
        EXPECT_EQ(call(incrementAndSum, seed), std::to_string(3 * (seed + 1)));
    });
}

} // namespace vmesh::rt
