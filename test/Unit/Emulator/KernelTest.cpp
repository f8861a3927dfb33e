//===- KernelTest.cpp - What emulated kernels compute, and what stops them ===//

#include "Devices.h"

#include <cmath>
#include <numeric>

namespace vmesh::test {
namespace {

const std::string kBarrier = "\ncall void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)\n";
const std::string kTile = "@tile = internal addrspace(3) global [64 x i32] undef, align 4\n";
const std::string kStoreResult = "\nstore i32 %r, ptr addrspace(1) %o\n";

template <typename Formula>
Ints tabulate(int count, Formula formula) {
  Ints values;
  for (int i = 0; i < count; ++i)
    values.push_back(formula(i));
  return values;
}

Ints iota(int count) {
  return tabulate(count, [](int i) { return i; });
}

class EmulatedKernel : public Devices {
protected:
  /// The %r of each thread.
  Ints compute(const std::string &body, unsigned threads, const std::string &globals = "",
               unsigned blocks = 1) {
    CUdeviceptr out = allocate(4 * threads * blocks);
    Answer launched = launch(load(wrap(body + kStoreResult, globals)), {blocks}, {threads}, out);
    EXPECT_OK(launched.code) << launched.message;
    return download(out, threads * blocks);
  }

  /// Runs one block, whose %out and %in have 64 elements.
  Answer run(const std::string &body, unsigned threads = 64, const std::string &globals = kTile,
             unsigned sharedBytes = 0) {
    restart();
    Answer launched = launch(load(wrap(body, globals)), {}, {threads}, allocate(256),
                             upload(iota(64)), sharedBytes);
    return launched.code ? launched : synchronize();
  }
};

//===----------------------------------------------------------------------===//
// Threads and arithmetic
//===----------------------------------------------------------------------===//

TEST_F(EmulatedKernel, EachThreadOfEachBlockRunsOnce) {
  std::string body;
  // Makes %n6 the thread's number in the grid, from its slowest coordinate to its fastest.
  int step = 0;
  for (std::string level : {"ctaid", "tid"})
    for (const char *axis : {"z", "y", "x"}) {
      std::string last = step ? "%n" + std::to_string(step) : "0", n = std::to_string(++step);
      std::string name = level + "." + axis + "()\n";
      body.append("%e").append(n).append(" = call i32 @llvm.nvvm.read.ptx.sreg.n").append(name);
      body.append("%c").append(n).append(" = call i32 @llvm.nvvm.read.ptx.sreg.").append(name);
      body.append("%m").append(n).append(" = mul i32 ").append(last).append(", %e").append(n);
      body.append("\n%n").append(n).append(" = add i32 %m").append(n).append(", %c").append(n);
      body.append("\n");
    }
  body += R"(%p = getelementptr i32, ptr addrspace(1) %out, i32 %n6
             %lane = call i32 @llvm.nvvm.read.ptx.sreg.laneid()
             atomicrmw add ptr addrspace(1) %p, i32 %lane monotonic)";
  CUdeviceptr out = upload(Ints(24 * 70, 100));
  EXPECT_OK(launch(load(wrap(body)), {2, 3, 4}, {5, 7, 2}, out).code);
  EXPECT_EQ(download(out, 24 * 70), tabulate(24 * 70, [](int i) { return 100 + i % 70 % 32; }));
}

TEST_F(EmulatedKernel, BlocksRunInAnOrderThatIsNotAscendingAndChanges) {
  CUfunction takeTicket =
      load(wrap("%r = atomicrmw add ptr addrspace(1) %in, i32 1 syncscope(\"device\") monotonic" +
                kStoreResult));
  std::vector<Ints> orders;
  for (int run = 0; run < 2; ++run) {
    CUdeviceptr out = allocate(20);
    EXPECT_OK(launch(takeTicket, {5}, {1}, out, upload(Ints{0})).code);
    orders.push_back(download(out, 5));
    EXPECT_NE(orders.back(), iota(5));
    EXPECT_TRUE(std::is_permutation(orders.back().begin(), orders.back().end(), iota(5).begin()));
  }
  EXPECT_NE(orders[0], orders[1]);
}

TEST_F(EmulatedKernel, LibdeviceIsLibm) {
  Ints bits = compute(R"(%f = sitofp i32 %t to float
                         %e = call float @__nv_expf(float %f)
                         %s = call float @__nv_rsqrtf(float %e)
                         %r = bitcast float %s to i32)",
                      4, "declare float @__nv_expf(float)\ndeclare float @__nv_rsqrtf(float)");
  for (int i = 0; i < 4; ++i)
    EXPECT_FLOAT_EQ(std::bit_cast<float>(bits[i]), std::exp(-0.5 * i));
}

TEST_F(EmulatedKernel, NarrowFloatsRoundToNearestEven) {
  auto addTo = [&](const std::string &type, const std::string &large) {
    return compute("%f = sitofp i32 %t to " + type + "\n%s = fadd " + type + " %f, " + large +
                       "\n%r = fptosi " + type + " %s to i32",
                   4);
  };
  EXPECT_EQ(addTo("half", "2048.0"), (Ints{2048, 2048, 2050, 2052}));
  EXPECT_EQ(addTo("bfloat", "256.0"), (Ints{256, 256, 258, 260}));
  // Just above a tie, by less than an f32 can hold.
  EXPECT_EQ(compute(R"(%f = sitofp i32 %t to double
                       %tiny = fmul double %f, 0x3E10000000000000
                       %s = fadd double %tiny, 257.0
                       %h = fptrunc double %s to bfloat
                       %r = fptosi bfloat %h to i32)",
                    2),
            (Ints{256, 258}));
}

TEST_F(EmulatedKernel, ReadsConstantsAndLocalArrays) {
  EXPECT_EQ(compute(R"(%local = alloca [3 x i32]
                       call void @llvm.memcpy.p0.p4.i64(ptr %local, ptr addrspace(4) @table, i64 12, i1 false)
                       %r = call i32 @pick(ptr %local, i32 %t))",
                    3, R"(@table = private addrspace(4) constant [3 x i32] [i32 7, i32 8, i32 9]
                          define internal i32 @pick(ptr %from, i32 %n) {
                            %p = getelementptr i32, ptr %from, i32 %n
                            %v = load i32, ptr %p
                            ret i32 %v
                          })"),
            (Ints{7, 8, 9}));
  EXPECT_TRUE(says(run(R"(%local = alloca [63 x i32]
                          %p = getelementptr i32, ptr %local, i32 %t
                          store i32 0, ptr %p)"),
                   CUDA_ERROR_ILLEGAL_ADDRESS, "thread 63 goes out of the bounds of a local"));
}

TEST_F(EmulatedKernel, ParametersKeepTheirLayout) {
  CUfunction kernel = load(R"(target triple = "nvptx64-nvidia-cuda"
    define ptx_kernel void @k(i8 %a, ptr byval({i16, i64}) align 8 %pair, float %c, ptr %out) {
      %p = getelementptr i8, ptr %pair, i32 8
      %b = load i32, ptr %p
      %wide = sext i8 %a to i32
      %whole = fptosi float %c to i32
      %ab = add i32 %wide, %b
      %abc = add i32 %ab, %whole
      store i32 %abc, ptr %out
      ret void
    })");
  struct {
    int8_t a = -1;
    std::pair<int16_t, int64_t> b = {5, 20};
    float c = 300;
    CUdeviceptr out;
  } all{.out = allocate(4)};
  std::array<void *, 4> each = {&all.a, &all.b, &all.c, &all.out};
  EXPECT_OK(cu.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, each.data(), nullptr));
  all.c = 400;
  EXPECT_EQ(download(all.out, 1), Ints{319});

  size_t bytes = sizeof all;
  // NOLINTBEGIN(performance-no-int-to-ptr)
  std::array<void *, 5> extra = {CU_LAUNCH_PARAM_BUFFER_POINTER, &all, CU_LAUNCH_PARAM_BUFFER_SIZE,
                                 &bytes, CU_LAUNCH_PARAM_END};
  // NOLINTEND(performance-no-int-to-ptr)
  EXPECT_OK(cu.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, extra.data()));
  EXPECT_EQ(download(all.out, 1), Ints{419});
}

TEST_F(EmulatedKernel, WhatWouldEndOrHangTheHostIsAFault) {
  EXPECT_TRUE(says(run("%r = udiv i32 1, %t" + kStoreResult), CUDA_ERROR_LAUNCH_FAILED,
                   "thread 0 divides"));
  EXPECT_TRUE(says(run("%d = sub i32 -1, %t\n%r = srem i32 -2147483648, %d" + kStoreResult),
                   CUDA_ERROR_LAUNCH_FAILED, "thread 0 divides"));
  EXPECT_TRUE(says(run("call void @llvm.trap()"), CUDA_ERROR_LAUNCH_FAILED, "traps"));
  EXPECT_TRUE(says(run(R"(br label %spin
                        spin:
                          %flag = load volatile i32, ptr addrspace(1) %in
                          %isClear = icmp eq i32 %flag, 0
                          br i1 %isClear, label %spin, label %end
                        end:)"),
                   CUDA_ERROR_LAUNCH_TIMEOUT, "spins on memory"));
}

TEST_F(EmulatedKernel, RefusesWhatItCannotRun) {
  auto tryToLoad = [&](const std::string &text) {
    CUmodule module;
    return answer(cu.cuModuleLoadData(&module, text.c_str()));
  };
  EXPECT_TRUE(says(tryToLoad(wrap("%c = call i32 @llvm.nvvm.read.ptx.sreg.clock()")),
                   CUDA_ERROR_NOT_SUPPORTED, "no stand-in for 'llvm.nvvm.read.ptx.sreg.clock'"));
  EXPECT_TRUE(says(tryToLoad(wrap("call float @expf(float 1.0)", "declare float @expf(float)")),
                   CUDA_ERROR_NOT_SUPPORTED, "no stand-in for 'expf'"));
  EXPECT_TRUE(says(tryToLoad(wrap("call void asm \"exit;\", \"\"()")), CUDA_ERROR_NOT_SUPPORTED,
                   "inline PTX"));
  EXPECT_TRUE(says(tryToLoad(".version 8.0"), CUDA_ERROR_NO_BINARY_FOR_GPU, "not cubins or PTX"));
  EXPECT_TRUE(
      says(tryToLoad("target triple = \"x86_64\""), CUDA_ERROR_NO_BINARY_FOR_GPU, "nvptx64"));
}

//===----------------------------------------------------------------------===//
// Barriers and shared memory
//===----------------------------------------------------------------------===//

/// Each thread writes its own element of @tile, and then reads that of thread `t ^ partner`.
std::string swapThroughTile(int partner, const std::string &barrier) {
  return R"(%own = getelementptr i32, ptr addrspace(3) @tile, i32 %t
            store i32 %x, ptr addrspace(3) %own)" +
         barrier + "\n%u = xor i32 %t, " + std::to_string(partner) + R"(
            %other = getelementptr i32, ptr addrspace(3) @tile, i32 %u
            %r = load i32, ptr addrspace(3) %other
         )";
}

TEST_F(EmulatedKernel, ABarrierOrdersSharedMemory) {
  EXPECT_EQ(compute(swapThroughTile(63, kBarrier), 64, kTile, 3),
            tabulate(192, [](int i) { return i ^ 63; }));
}

TEST_F(EmulatedKernel, EveryMissingBarrierIsCaught) {
  std::string overwrite = "store i32 0, ptr addrspace(3) %own";
  EXPECT_OK(run(swapThroughTile(1, kBarrier) + kBarrier + overwrite).code);
  EXPECT_TRUE(says(run(swapThroughTile(1, "")), CUDA_ERROR_LAUNCH_FAILED, "uninitialised"));
  EXPECT_TRUE(
      says(run(swapThroughTile(1, kBarrier) + overwrite), CUDA_ERROR_LAUNCH_FAILED, "a race"));
  EXPECT_TRUE(says(run("store i32 %t, ptr addrspace(3) @tile"), CUDA_ERROR_LAUNCH_FAILED,
                   "a race: thread 63 wrote byte 0 of shared memory 'tile'"));
}

// Here the values come out right, in the order in which the emulator runs the threads.
TEST_F(EmulatedKernel, ARaceIsCaughtWhicheverSideRunsFirst) {
  for (const char *writer : {"0", "63"}) {
    std::string body =
        swapThroughTile(0, kBarrier) + kBarrier + "%writes = icmp eq i32 %t, " + writer + R"(
        br i1 %writes, label %write, label %read
      write:
        store i32 0, ptr addrspace(3) @tile
        br label %read
      read:
        %v = load i32, ptr addrspace(3) @tile)";
    EXPECT_TRUE(says(run(body), CUDA_ERROR_LAUNCH_FAILED, "a race")) << writer;
  }
}

TEST_F(EmulatedKernel, AWarpBarrierOrdersOnlyItsWarpAndAShuffleNothing) {
  std::string warpBarrier = "\ncall void @llvm.nvvm.bar.warp.sync(i32 -1)";
  std::string shuffle = "\ncall i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)";
  EXPECT_OK(run(swapThroughTile(31, warpBarrier)).code);
  EXPECT_EQ(run(swapThroughTile(32, warpBarrier)).code, CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_TRUE(says(run(swapThroughTile(31, shuffle)), CUDA_ERROR_LAUNCH_FAILED, "a race"));
}

TEST_F(EmulatedKernel, AtomicsDoNotRaceWithEachOther) {
  std::string add = swapThroughTile(0, kBarrier) + kBarrier +
                    "atomicrmw add ptr addrspace(3) @tile, i32 %t monotonic\n";
  std::string read = "%sum = load i32, ptr addrspace(3) @tile\nstore i32 %sum, ptr addrspace(1) %o";
  CUdeviceptr out = allocate(256);
  EXPECT_OK(launch(load(wrap(add + kBarrier + read, kTile)), {}, {64}, out).code);
  EXPECT_EQ(download(out, 64), Ints(64, 63 * 32));
  EXPECT_TRUE(says(run(add + read), CUDA_ERROR_LAUNCH_FAILED, "a race"));
}

TEST_F(EmulatedKernel, SharedMemoryHasBoundsAndAlignment) {
  std::string dynamic = "@tile = external addrspace(3) global [0 x i32]";
  EXPECT_OK(run(swapThroughTile(1, kBarrier), 64, dynamic, 256).code);
  EXPECT_TRUE(says(run(swapThroughTile(1, kBarrier), 64, dynamic, 252), CUDA_ERROR_ILLEGAL_ADDRESS,
                   "offset 252 of the 252 bytes"));
  EXPECT_TRUE(says(run(swapThroughTile(0, ""), 65), CUDA_ERROR_ILLEGAL_ADDRESS, "offset 256"));
  EXPECT_TRUE(says(run("store <4 x i32> zeroinitializer, ptr addrspace(3) @tile, align 16", 1),
                   CUDA_ERROR_MISALIGNED_ADDRESS, "not aligned to 16"));
}

/// Threads below 16 do `low`, and the others `high`.
std::string diverge(const std::string &low, const std::string &high) {
  return "%isLow = icmp ult i32 %t, 16\nbr i1 %isLow, label %low, label %high\nlow:\n" + low +
         "\nbr label %end\nhigh:\n" + high + "\nbr label %end\nend:\n";
}

TEST_F(EmulatedKernel, ABarrierWaitsForTheThreadsThatHaveNotExited) {
  EXPECT_OK(run(diverge(kBarrier, "")).code);
  EXPECT_TRUE(
      says(run(diverge(kBarrier, "") + kBarrier), CUDA_ERROR_ILLEGAL_INSTRUCTION, "never reaches"));
  restart();
  EXPECT_EQ(compute(R"(%p = icmp ult i32 %t, 700
                       %r = call i32 @llvm.nvvm.barrier.cta.red.popc.aligned.all(i32 0, i1 %p))",
                    1024),
            Ints(1024, 700));
}

//===----------------------------------------------------------------------===//
// Warps
//===----------------------------------------------------------------------===//

TEST_F(EmulatedKernel, Shuffles) {
  auto shuffle = [&](const std::string &mode, int operand, int clamp) {
    return compute("%r = call i32 @llvm.nvvm.shfl.sync." + mode + ".i32(i32 -1, i32 %t, i32 " +
                       std::to_string(operand) + ", i32 " + std::to_string(clamp) + ")",
                   64);
  };
  EXPECT_EQ(shuffle("idx", 5, 31), tabulate(64, [](int t) { return t / 32 * 32 + 5; }));
  EXPECT_EQ(shuffle("bfly", 9, 31), tabulate(64, [](int t) { return t ^ 9; }));
  EXPECT_EQ(shuffle("up", 3, 0), tabulate(64, [](int t) { return t % 32 < 3 ? t : t - 3; }));
  EXPECT_EQ(shuffle("down", 3, 31), tabulate(64, [](int t) { return t % 32 > 28 ? t : t + 3; }));
  constexpr int kWidth8 = (32 - 8) << 8 | 31;
  EXPECT_EQ(shuffle("idx", 13, kWidth8), tabulate(64, [](int t) { return t / 8 * 8 + 5; }));
  EXPECT_EQ(shuffle("down", 3, kWidth8), tabulate(64, [](int t) { return t % 8 > 4 ? t : t + 3; }));
  EXPECT_EQ(
      compute(
          R"(%pair = call {float, i1} @llvm.nvvm.shfl.sync.up.f32p(i32 -1, float 1.0, i32 2, i32 0)
                       %isValid = extractvalue {float, i1} %pair, 1
                       %r = zext i1 %isValid to i32)",
          32),
      tabulate(32, [](int t) { return t >= 2; }));
}

TEST_F(EmulatedKernel, VotesAndReductions) {
  auto vote = [&](const std::string &kind) {
    return compute("%p = icmp ult i32 %t, 36\n%v = call i1 @llvm.nvvm.vote." + kind +
                       ".sync(i32 -1, i1 %p)\n%r = zext i1 %v to i32",
                   96);
  };
  EXPECT_EQ(vote("all"), tabulate(96, [](int t) { return t < 32; }));
  EXPECT_EQ(vote("any"), tabulate(96, [](int t) { return t < 64; }));
  EXPECT_EQ(vote("uni"), tabulate(96, [](int t) { return t / 32 != 1; }));
  EXPECT_EQ(compute("%p = trunc i32 %t to i1\n"
                    "%r = call i32 @llvm.nvvm.vote.ballot.sync(i32 255, i1 %p)",
                    8),
            Ints(8, 0xAA));
  EXPECT_EQ(compute("%r = call i32 @llvm.nvvm.redux.sync.add(i32 %t, i32 -1)", 32), Ints(32, 496));
  EXPECT_EQ(
      compute("%v = sub i32 %t, 3\n%r = call i32 @llvm.nvvm.redux.sync.min(i32 %v, i32 -1)", 32),
      Ints(32, -3));
}

TEST_F(EmulatedKernel, AShuffleNeedsEveryLaneOfItsMask) {
  auto shuffle = [](const std::string &mask) {
    return "call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 " + mask + ", i32 0, i32 1, i32 31)";
  };
  auto refuses = [](const Answer &answer, const char *words) {
    return says(answer, CUDA_ERROR_ILLEGAL_INSTRUCTION, words);
  };
  EXPECT_OK(run(diverge(shuffle("65535"), shuffle("-65536")), 32).code);
  EXPECT_TRUE(refuses(run(diverge(shuffle("-1"), ""), 32), "for lane 16, which has exited"));
  EXPECT_TRUE(refuses(run(diverge(shuffle("-1"), kBarrier), 32), "which waits at a barrier"));
  EXPECT_TRUE(refuses(run(shuffle("-1"), 20), "for lane 20, which is not in the block"));
  EXPECT_TRUE(refuses(run(shuffle("1"), 2), "thread 1 is not in the mask"));
}

//===----------------------------------------------------------------------===//
// Global memory
//===----------------------------------------------------------------------===//

TEST_F(EmulatedKernel, RefusesBadAddresses) {
  auto readFrom = [&](const std::function<CUdeviceptr()> &getAddress) {
    restart();
    CUfunction kernel = load(wrap("%v = load <4 x i32>, ptr addrspace(1) %in, align 16"));
    EXPECT_OK(launch(kernel, {}, {}, 0, getAddress()).code);
    return synchronize();
  };
  auto isIllegal = [](const Answer &answer, const char *words) {
    return says(answer, CUDA_ERROR_ILLEGAL_ADDRESS, words);
  };
  alignas(16) std::array<int32_t, 4> host{};
  EXPECT_OK(readFrom([&] { return allocate(32) + 16; }).code);
  EXPECT_TRUE(
      isIllegal(readFrom([&] { return allocate(28) + 16; }), "offset 16 of an allocation of 28"));
  EXPECT_TRUE(isIllegal(readFrom([&] { return allocate(32) - 16; }), "offset -16"));
  EXPECT_TRUE(
      isIllegal(readFrom([&] { return reinterpret_cast<CUdeviceptr>(&host); }), "host pointer"));
  EXPECT_TRUE(isIllegal(readFrom([&] {
                          CUdeviceptr memory = allocate(16);
                          EXPECT_OK(cu.cuMemFree(memory));
                          return memory;
                        }),
                        "freed"));
  EXPECT_TRUE(isIllegal(readFrom([&] {
                          use(1);
                          CUdeviceptr memory = allocate(16);
                          use(0);
                          return memory;
                        }),
                        "memory of device 1"));
  EXPECT_TRUE(says(readFrom([&] { return allocate(32) + 8; }), CUDA_ERROR_MISALIGNED_ADDRESS,
                   "reads 16 bytes"));
  // The fault stays with the device.
  CUdeviceptr memory;
  EXPECT_EQ(cu.cuMemAlloc(&memory, 4), CUDA_ERROR_MISALIGNED_ADDRESS);
}

TEST_F(EmulatedKernel, MaskedLanesTouchNothing) {
  CUdeviceptr out = allocate(16);
  CUfunction kernel = load(wrap(R"(
    %v = call <4 x i32> @llvm.masked.load.v4i32.p1(ptr addrspace(1) align 4 %in, <4 x i1> <i1 1, i1 1, i1 0, i1 0>, <4 x i32> zeroinitializer)
    store <4 x i32> %v, ptr addrspace(1) %out)"));
  EXPECT_OK(launch(kernel, {}, {}, out, upload(Ints{1, 2})).code);
  EXPECT_EQ(download(out, 4), (Ints{1, 2, 0, 0}));
}

TEST_F(EmulatedKernel, CountsBytesAndSectors) {
  auto countReads = [&](const std::string &index) {
    restart();
    CUfunction kernel = load(wrap("%n = " + index + R"(
                                   %p = getelementptr i32, ptr addrspace(1) %in, i32 %n
                                   %r = load i32, ptr addrspace(1) %p)" +
                                  kStoreResult));
    EXPECT_OK(launch(kernel, {4}, {32}, allocate(512), allocate(4096)).code);
    EXPECT_OK(synchronize().code);
    EXPECT_EQ(emu::getCounters().kernelWrites.byBlock, 512U);
    emu::Traffic reads = emu::getCounters().kernelReads;
    return std::vector{reads.requested, reads.byBlock, reads.byLaunch};
  };
  using Bytes = std::vector<uint64_t>;
  EXPECT_EQ(countReads("mul i32 %x, 1"), (Bytes{512, 512, 512}));
  EXPECT_EQ(countReads("mul i32 %x, 8"), (Bytes{512, 4096, 4096}));
  EXPECT_EQ(countReads("mul i32 %t, 1"), (Bytes{512, 512, 128}));
  EXPECT_EQ(countReads("mul i32 %x, 0"), (Bytes{512, 128, 32}));
}

} // namespace
} // namespace vmesh::test
