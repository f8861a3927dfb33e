//===- DnnTest.cpp - The real cuDNN's word on vmesh's graphs --------------===//
//
// cuDNN can choose an engine for a GPU that is only described to it. Nothing runs.
//
//===----------------------------------------------------------------------===//

#ifdef VMESH_HAVE_CUDNN

#include "../../../lib/Runtime/Cuda/Routines/Dnn/Dnn.h"
#include "Script.h"

#include <dlfcn.h>

namespace vmesh::test {
namespace {

using enum ElementType;
using rt::cuda::Leeway;

constexpr std::string_view kH100 = R"({
  "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0,
  "deviceName": "NVIDIA H100 80GB HBM3", "multiProcessorCount": 132, "warpSize": 32,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
  "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
  "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
  "supportCoopLaunch": 1, "totalGlobalMem": 85029158912, "smClockRateKHz": 1980000,
  "memClockRateKHz": 2619000, "l2CacheSize": 52428800})";

Result<int64_t> plan(const RoutineCall &call, Leeway leeway = {}) {
  EXPECT_TRUE(call.findForm()) << call.getTitle();
  return rt::cuda::planDnnOffline(call, leeway, 90, kH100);
}

void expectTaken(const RoutineCall &call, Leeway leeway = {}) {
  EXPECT_EQ(getMessage(plan(call, leeway)), "") << call.getTitle();
}

/// cuDNN compiles these kernels when they are planned, and wants a driver to load them. With the
/// toolkit's stub for one, that is the only step that fails.
bool findsEnginesForAttention() {
  dlopen(VMESH_DRIVER_STUB, RTLD_NOW);
  ArrayType heads{BF16, {2, 8, 4096, 64}}, rows{F32, {2, 8, 4096}}, bias{BF16, {2, 1, 4096, 4096}};
  const RoutineCall calls[] = {
      {"attention", {heads, heads, heads, heads, rows}, 3, {0.125, 1}},
      {"attention", {heads, heads, heads, bias, heads, rows, rows}, 4, {0.125, 0}},
      {"attention_grad",
       {heads, heads, heads, heads, heads, rows, heads, heads, heads},
       6,
       {0.125, 1}},
      {"attention_grad",
       {heads, heads, heads, heads, heads, rows, bias, heads, heads, heads},
       7,
       {0.125, 0}}};
  return std::ranges::all_of(calls, [](const RoutineCall &call) {
    std::string message = getMessage(plan(call, {.allowsAnyOrder = true}));
    std::cerr << call.getTitle() << ": " << message << "\n";
    return message.empty() || message.ends_with("No valid execution plans built.");
  });
}

TEST(CudnnOnAnH100, HasEnginesForAttention) {
  // In a process of its own, since other tests must find no driver.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(findsEnginesForAttention() ? 0 : 1), testing::ExitedWithCode(0), "");
}

TEST(CudnnOnAnH100, TakesConvolutions) {
  for (auto [element, groups, isLax] :
       {std::tuple{BF16, 1, false}, {F32, 2, false}, {F32, 1, true}}) {
    ArrayType image{element, {8, 31, 32, groups, 16}}, weight{element, {groups, 32, 3, 3, 16}},
        output{element, {8, 16, 30, groups, 32}};
    std::vector<double> options = {2, 1, 1, 0, 1, 1};
    expectTaken({"convolution", {image, weight, output}, 2, options}, {isLax, isLax});
    expectTaken({"convolution_input_grad", {output, weight, image}, 2, options}, {isLax, isLax});
    expectTaken({"convolution_weight_grad", {image, output, weight}, 2, options}, {isLax, isLax});
  }
  ArrayType cube{F16, {2, 8, 8, 8, 1, 8}}, weight{F16, {1, 8, 3, 3, 3, 8}};
  expectTaken({"convolution", {cube, weight, cube}, 2, {1, 1, 1, 1, 1, 1, 1, 1, 1}});
}

TEST(CudnnOnAnH100, RefusesAnOddWidth) {
  ArrayType heads{BF16, {1, 2, 64, 12}}, rows{F32, {1, 2, 64}};
  EXPECT_HAS(getMessage(plan({"attention", {heads, heads, heads, heads, rows}, 3, {1, 0}})),
             "multiple of 8");
}

} // namespace
} // namespace vmesh::test

#endif
