//===- WorldTest.cpp - Launches, graphs, memory and errors on one GPU -----===//

#include "../../../lib/Runtime/Cuda/Routines/Fft.h"
#include "../../../lib/Runtime/Cuda/Routines/Solver.h"
#include "Script.h"
#include "vmesh/Emulator/Emulator.h"
#include "vmesh/Runtime/CudaAbi.h"
#include "vmesh/Runtime/CudaLibraries.h"

#include <dlfcn.h>

namespace vmesh::test {
namespace {

using namespace rt;

class CudaRuntime : public testing::Test {
protected:
  static constexpr int64_t kDeviceBytes = 1 << 20;
  Spy spy{1, kDeviceBytes};
  std::unique_ptr<World> world = createWorld({1}, spy.getOptions());
};

TEST_F(CudaRuntime, WaitsOnceInARunAndNeedsOnlyTheDriver) {
  spy.remove(CudaLibrary::BlasLt);
  spy.remove(CudaLibrary::Nccl);
  Script script(*world, 2, [](const Frame &frame) {
    for (int i = 0; i < 5; ++i) {
      frame.addSeed(0, 1);
      frame.checkBelow(1, 100, "");
      frame.allReduce(1, 0);
    }
  });
  spy.resetCounts();
  ASSERT_EQ(script.run(3), "");
  EXPECT_EQ(spy.count("cuLaunchKernel"), 10);
  EXPECT_EQ(spy.count("cuStreamSynchronize") + spy.count("cuStreamQuery"), 1);
  EXPECT_EQ(script.get(0, 0), Script::getInitial(0, 15));
}

TEST_F(CudaRuntime, ReplaysAGraphWithAnotherSeedAndItsChecks) {
  int entries = 0;
  Script script(*world, 2, [&](const Frame &frame) {
    ++entries;
    frame.addSeed(0, 1);
    frame.checkBelow(1, 100, "first: error: ");
    frame.checkBelow(1, 50, "second: error: ");
  });
  for (int64_t seed = 1; seed <= 5; ++seed) {
    ASSERT_EQ(script.run(seed), "");
    EXPECT_EQ(script.get(1, 0), Script::getInitial(0, seed));
  }
  EXPECT_EQ(script.run(48), "second: error: index 51 is out of range");
  EXPECT_EQ(entries, 2);
  EXPECT_EQ(script.run(200), "first: error: index 203 is out of range");
  EXPECT_EQ(script.run(1), "");
}

TEST_F(CudaRuntime, FreshResultsComeToNeedNoAllocationAndNoLaunch) {
  Script script(*world, 2, [](const Frame &frame) { frame.addSeed(0, 1); });
  script.program.type.arenaBytes = 1000;
  for (int64_t seed = 0; seed < 10; ++seed) {
    if (seed == 4)
      spy.resetCounts();
    script.replaceBuffer(1);
    ASSERT_EQ(script.run(seed), "");
    EXPECT_EQ(script.get(1, 0), Script::getInitial(0, seed));
  }
  EXPECT_EQ(spy.count("cuGraphLaunch"), 6);
  for (const char *function : {"cuMemAlloc", "cuLaunchKernel", "cuStreamBeginCapture"})
    EXPECT_EQ(spy.count(function), 0) << function;
}

TEST_F(CudaRuntime, RecordsNothingForBuffersThatNeverComeBack) {
  Script script(*world, 2, [](const Frame &frame) { frame.addSeed(0, 1); });
  std::vector<ShardedArray> kept;
  for (int64_t seed = 0; seed < 4; ++seed) {
    kept.push_back(script.replaceBuffer(1));
    ASSERT_EQ(script.run(seed), "");
    EXPECT_EQ(script.get(1, 0), Script::getInitial(0, seed));
  }
  EXPECT_EQ(spy.count("cuStreamBeginCapture"), 0);
}

TEST_F(CudaRuntime, AVeryLongLoopIsNotRecorded) {
  Script script(*world, 1, [](const Frame &frame) {
    for (int i = 0; i < 10001; ++i)
      frame.allReduce(0, 0);
  });
  for (int i = 0; i < 2; ++i)
    ASSERT_EQ(script.run(), "");
  EXPECT_EQ(spy.count("cuStreamBeginCapture"), 0);
}

TEST_F(CudaRuntime, ALoopThatReadsBackIsNeverReplayed) {
  Script script(*world, 1, [](const Frame &frame) {
    for (int64_t first = 0; first < 20 && vmesh_rt_is_running(frame.rank);) {
      frame.addSeed(0, 0);
      frame.checkBelow(0, 100, "loop: error: ");
      vmesh_rt_cuda_read(frame.rank, &first, frame.buffers[0], sizeof first, "");
    }
  });
  for (auto [seed, last] : {std::pair{7, 21}, {6, 24}, {11, 22}}) {
    script.set(0, 0, Script::getInitial(0));
    ASSERT_EQ(script.run(seed), "");
    EXPECT_EQ(script.get(0, 0), Script::getInitial(0, last));
  }
  EXPECT_EQ(script.run(100), "loop: error: index 125 is out of range");
}

TEST_F(CudaRuntime, HostCodeThatTakesTheSeedIsNeverReplayed) {
  Numbers seeds;
  Script script(*world, 1, [&](const Frame &frame) { seeds.push_back(vmesh_rt_seed(frame.rank)); });
  for (int64_t seed : {1, 2, 3})
    ASSERT_EQ(script.run(seed), "");
  EXPECT_EQ(seeds, (Numbers{1, 2, 3}));
}

const char *reverse(const vmesh_tensor *operands, int64_t, const vmesh_tensor *results, int64_t) {
  const auto *input = static_cast<const int64_t *>(operands[0].data);
  std::reverse_copy(input, input + operands[0].shape[0], static_cast<int64_t *>(results[0].data));
  return input[0] == 13 ? "unlucky" : nullptr;
}

TEST_F(CudaRuntime, ACustomCallRunsOnTheHost) {
  Script script(*world, 3, [](const Frame &frame) {
    const int64_t types[] = {VMESH_I64, 1, kLength, VMESH_I64, 1, kLength};
    frame.addSeed(0, 1);
    vmesh_rt_cuda_custom_call(frame.rank, reverse, frame.buffers + 1, types, 1, 1, "call: error: ");
    frame.addSeed(2, 2);
  });
  for (int64_t seed : {1, 2, 3}) {
    ASSERT_EQ(script.run(seed), "");
    EXPECT_EQ(script.get(2, 0), (Numbers{2 * seed + 3, 2 * seed + 2, 2 * seed + 1, 2 * seed}));
  }
  EXPECT_EQ(script.run(13), "call: error: the custom call failed: unlucky");
}

TEST_F(CudaRuntime, AProgramTakesItsConstantsAndModulesWithIt) {
  Numbers constant(kLength);
  for (int64_t value : {5, 6}) {
    std::ranges::fill(constant, value);
    Script script(*world, 1, [&](const Frame &frame) {
      void *buffers[] = {
          const_cast<void *>(vmesh_rt_cuda_constant(frame.rank, constant.data(), kBytes, "")),
          frame.buffers[0]};
      Frame{frame.rank, buffers}.addSeed(0, 1);
    });
    spy.resetCounts();
    for (int i = 0; i < 3; ++i)
      ASSERT_EQ(script.run(), "");
    EXPECT_EQ(spy.count("cuMemcpyHtoDAsync"), 3 + 1) << "the status each time, the constant once";
    EXPECT_EQ(spy.count("cuModuleLoadData"), 1);
    EXPECT_EQ(spy.count("cuModuleUnload"), value - 5);
    EXPECT_EQ(script.get(0, 0), constant);
  }
}

TEST_F(CudaRuntime, GivesBackAllThatItTook) {
  Memory survivor = take(world->allocate(0, 100));
  {
    Script script(*world, 2, [](const Frame &frame) {
      frame.allReduce(0, 1);
      frame.addSeed(1, 1);
    });
    for (int i = 0; i < 3; ++i)
      ASSERT_EQ(script.run(), "");
  }
  world.reset();
  EXPECT_EQ(spy.count("cuDevicePrimaryCtxRelease"), 0);
  survivor.reset();
  for (auto [made, destroyed] : {std::pair{"cuMemAlloc", "cuMemFree"},
                                 {"cuMemAllocHost", "cuMemFreeHost"},
                                 {"cuStreamCreateWithPriority", "cuStreamDestroy"},
                                 {"cuEventCreate", "cuEventDestroy"},
                                 {"cuModuleLoadData", "cuModuleUnload"},
                                 {"cuStreamEndCapture", "cuGraphDestroy"},
                                 {"cuGraphInstantiateWithFlags", "cuGraphExecDestroy"},
                                 {"cuCtxPushCurrent", "cuCtxPopCurrent"},
                                 {"cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease"}}) {
    EXPECT_GT(spy.count(made), 0) << made;
    EXPECT_EQ(spy.count(made), spy.count(destroyed)) << made;
  }
}

TEST_F(CudaRuntime, ReportsExhaustedMemory) {
  EXPECT_HAS(getMessage(world->checkFits(2 * kDeviceBytes)), "the program needs 2");
  Script script(*world, 1, [](const Frame &frame) { frame.addSeed(0, 0); });
  Memory most = take(world->allocate(0, kDeviceBytes * 3 / 4));
  Memory some = take(world->allocate(0, kDeviceBytes / 8));
  script.program.type.arenaBytes = kDeviceBytes / 5;
  EXPECT_HAS(script.run(), "GPU 0 is out of memory");
  // An idle block of another size makes way.
  some.reset();
  EXPECT_EQ(script.run(), "");
}

TEST_F(CudaRuntime, ReportsARefusedLaunchAndAProgramForTheCpu) {
  Script script(*world, 1, [](const Frame &frame) { frame.addSeed(0, 0, 2048); });
  EXPECT_HAS(script.run(), "add: error: cuLaunchKernel failed");
  script.program.device = DeviceKind::Cpu;
  EXPECT_HAS(script.run(), "compiled for the CPU");
}

TEST(CudaStart, ReportsTooFewGpus) {
  Spy spy(2);
  MeshShape mesh(Shape{3});
  CudaOptions options = spy.getOptions();
  std::string message = getMessage(createCudaWorld(mesh, options));
  EXPECT_HAS(message, "the mesh has 3 ranks on 2 GPUs");
  EXPECT_HAS(message, "--comm threads");
  options.devices = {0, 1};
  EXPECT_HAS(getMessage(createCudaWorld(mesh, options)), "has 2 GPUs, for 3 ranks");
  options.devices = {0, 1, 2};
  EXPECT_HAS(getMessage(createCudaWorld(mesh, options)), "there is no GPU 2");
  spy.failOnce("cuInit", CUDA_ERROR_NO_DEVICE);
  EXPECT_HAS(getMessage(createCudaWorld(mesh, options)), "finds no GPU");
}

TEST(CudaStart, ReportsAMissingLibraryWhereItIsNeeded) {
  Spy spy(2);
  spy.remove(CudaLibrary::Nccl);
  auto world = createWorld({2}, spy.getOptions());
  EXPECT_EQ(Script(*world, 2, [](const Frame &frame) { frame.allReduce(0, 1); }).run(),
            "sum: error: the library is not installed");
}

TEST(CudaStart, ReportsAnOldDriverAndAnOldNccl) {
  Spy spy(2);
  emu::configure({.driverVersion = 12040});
  EXPECT_HAS(getMessage(createCudaWorld(MeshShape(Shape{2}), spy.getOptions())),
             "the driver is for CUDA 12.4, and vmesh needs one for CUDA 13");
  emu::configure({.ncclVersion = NCCL_VERSION(2, 26, 5)});
  auto world = createWorld({2}, spy.getOptions());
  EXPECT_EQ(Script(*world, 2, [](const Frame &frame) { frame.allReduce(0, 1); }).run(),
            "sum: error: found NCCL 2.26, and vmesh needs 2.27 or later");
}

TEST(CudaStart, TakesGpusInTurnFromTheFirst) {
  Spy spy(3);
  CudaOptions options = spy.getOptions(CudaComm::Best);
  options.firstDevice = 2;
  auto world = createWorld({2}, options);
  EXPECT_EQ(std::pair(world->getGpu(0), world->getGpu(1)), std::pair(2, 0));
  options.firstDevice = 3;
  EXPECT_HAS(getMessage(createCudaWorld(MeshShape(), options)), "there is no GPU 3");
}

/// Another user of GPU 0, with a stream and an allocator of its own.
class CudaGuest : public testing::Test {
protected:
  CudaGuest() {
    api.cuDevicePrimaryCtxRetain(&context, 0);
    api.cuCtxPushCurrent(context);
    api.cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0);
    options.framework = {[this](int, int64_t bytes) -> Memory {
                           if (bytes > kMostBytes)
                             return nullptr;
                           Memory block = take(lender->allocate(0, bytes));
                           lent += bytes;
                           return {block.get(),
                                   [=, this, kept = block](std::byte *) { lent -= bytes; }};
                         },
                         [this](int) { return stream; }};
  }
  ~CudaGuest() override {
    api.cuCtxPopCurrent(&context);
    api.cuDevicePrimaryCtxRelease(0);
  }

  static constexpr int64_t kMostBytes = 1 << 20;
  Spy spy{1};
  CudaOptions options = spy.getOptions();
  std::unique_ptr<World> lender = createWorld({1}, options);
  DriverApi api = take(DriverApi::load(options.platform));
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  std::atomic<int64_t> lent = 0;
};

TEST_F(CudaGuest, HoldsTheFrameworksMemoryOnlyWhileItRuns) {
  {
    auto world = createWorld({1}, options);
    int64_t during = 0;
    Script script(*world, 1, [&](const Frame &) { during = lent; });
    int64_t before = lent;
    script.program.type.arenaBytes = kMostBytes + 1;
    EXPECT_HAS(script.run(), "GPU 0 is out of memory: it has 256.0 MiB, and no room for 1.0 MiB");
    script.program.type.arenaBytes = kMostBytes;
    ASSERT_EQ(script.run(), "");
    EXPECT_EQ(during, before + kMostBytes);
    EXPECT_EQ(lent, before);
  }
  EXPECT_EQ(lent, 0);
}

TEST_F(CudaGuest, FollowsTheFrameworksStream) {
  auto world = createWorld({1}, options);
  void *argument = nullptr;
  Script script(*world, 2, [&](const Frame &frame) {
    argument = frame.buffers[0];
    frame.addSeed(0, 1);
  });
  ASSERT_EQ(script.run(), "");
  // The emulator runs this copy only when something waits for it.
  auto queueWrite = [&](const Numbers &values) {
    api.cuMemcpyHtoDAsync(reinterpret_cast<CUdeviceptr>(argument), values.data(), kBytes, stream);
  };
  queueWrite(Script::getInitial(5));
  ASSERT_EQ(script.run(1), "");
  EXPECT_EQ(script.get(1, 0), Script::getInitial(5, 1));
  queueWrite(Script::getInitial(7));
  EXPECT_EQ(script.get(0, 0), Script::getInitial(7));
}

TEST(CudaInstalled, ReportsNoDriver) {
  if (dlopen("libcuda.so.1", RTLD_LAZY))
    GTEST_SKIP() << "this machine has a driver";
  EXPECT_HAS(getMessage(createCudaWorld(MeshShape(Shape{1}))), "no CUDA driver was found");
}

TEST(CudaInstalled, LibrariesHaveEveryFunction) {
  EXPECT_EQ(getMessage(BlasApi::load(getInstalledCudaPlatform())), "");
  EXPECT_EQ(getMessage(NcclApi::load(getInstalledCudaPlatform())), "");
  EXPECT_EQ(getMessage(FftApi::load(getInstalledCudaPlatform())), "");
  EXPECT_EQ(getMessage(BatchedBlasApi::load(getInstalledCudaPlatform())), "");
  EXPECT_EQ(getMessage(SolverApi::load(getInstalledCudaPlatform())), "");
  // The toolkit's stub exports what the driver does.
  void *stub = dlopen(VMESH_DRIVER_STUB, RTLD_LAZY);
  ASSERT_TRUE(stub) << dlerror();
#define EXPECT_EXPORTED(function)                                                                  \
  EXPECT_TRUE(dlsym(stub, VMESH_CUDA_SYMBOL(function))) << #function;
  VMESH_CUDA_DRIVER_FUNCTIONS(EXPECT_EXPORTED)
  dlclose(stub);
  EXPECT_STREQ(VMESH_CUDA_SYMBOL(cuMemAlloc), "cuMemAlloc_v2");
}

} // namespace
} // namespace vmesh::test
