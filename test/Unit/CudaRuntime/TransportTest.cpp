//===- TransportTest.cpp - Messages, overlap and failure between GPUs -----===//

#include "Script.h"
#include "vmesh/Emulator/Emulator.h"
#include "vmesh/Runtime/CudaAbi.h"
#include "vmesh/Runtime/CudaLibraries.h"
#include "vmesh/Runtime/Threads/ThreadTransport.h"

#include <barrier>
#include <thread>

namespace vmesh::test {
namespace {

using namespace rt;

const Numbers kSumOfThree = {30, 33, 36, 39};

class CudaTransport : public testing::TestWithParam<CudaComm> {
protected:
  std::string runOnce(Script::Body body) {
    std::string failure = Script(*world, 3, std::move(body)).run();
    Script next(*world, 2, [](const Frame &frame) { frame.allReduce(0, 1); });
    EXPECT_EQ(next.run(), "") << "the world is unusable after: " << failure;
    EXPECT_EQ(next.get(1, 2), kSumOfThree);
    return failure;
  }

  Spy spy{GetParam() == CudaComm::Nccl ? 3 : 1};
  std::unique_ptr<World> world = createWorld({3}, spy.getOptions(GetParam()));
};

TEST_P(CudaTransport, ARingInWhichAllSendFirst) {
  Script script(*world, 2, [](const Frame &frame) {
    frame.addSeed(0, 1);
    frame.send(1, (frame.getIndex() + 1) % 3, 0);
    frame.receive(1, (frame.getIndex() + 2) % 3, 0);
    frame.addSeed(1, 1);
  });
  for (int64_t seed : {100, 200, 300}) {
    ASSERT_EQ(script.run(seed), "");
    for (int64_t rank = 0; rank < 3; ++rank)
      EXPECT_EQ(script.get(1, rank), Script::getInitial((rank + 2) % 3, 2 * seed));
  }
  EXPECT_EQ(spy.count("cuGraphLaunch"), 0) << "a process with several GPUs records no transfer";
}

TEST_P(CudaTransport, MessagesWaitByTagAndAcrossACollective) {
  Script script(*world, 5, [](const Frame &frame) {
    if (frame.getIndex() == 0) {
      frame.addSeed(0, 1);
      for (int64_t tag : {7, 7, 8}) {
        frame.send(1, 2, tag);
        frame.addSeed(1, 1);
      }
    }
    frame.allReduce(0, 4);
    if (frame.getIndex() == 2) {
      frame.receive(3, 0, 8);
      frame.receive(1, 0, 7);
      frame.receive(2, 0, 7);
    }
  });
  for (int64_t seed : {100, 200, 300}) {
    ASSERT_EQ(script.run(seed), "");
    for (int buffer : {1, 2, 3})
      EXPECT_EQ(script.get(buffer, 2), Script::getInitial(0, buffer * seed));
    EXPECT_EQ(script.get(4, 1), kSumOfThree);
  }
}

TEST_P(CudaTransport, APipelineAndAMessageToOneself) {
  Script script(*world, 3, [](const Frame &frame) {
    int64_t self = frame.getIndex();
    if (self > 0)
      frame.receive(0, self - 1, 0);
    frame.addSeed(0, 1);
    frame.send(1, std::min<int64_t>(self + 1, 2), 0);
    if (self == 2)
      frame.receive(2, 2, 0);
  });
  ASSERT_EQ(script.run(5), "");
  EXPECT_EQ(script.get(2, 2), Script::getInitial(0, 15));
}

TEST_P(CudaTransport, OnlyKernelsThatMeetACollectiveWaitForIt) {
  auto waits = [](const Frame &frame, int input, int output) {
    frame.allReduce(0, 1);
    Spy::takeCalls();
    frame.addSeed(input, output);
    return std::ranges::count(Spy::takeCalls(), "cuStreamWaitEvent");
  };
  EXPECT_EQ(runOnce([&](const Frame &frame) {
              EXPECT_EQ(waits(frame, 0, 2), 0) << "both only read";
              EXPECT_EQ(waits(frame, 1, 2), 1) << "reads the result";
              EXPECT_EQ(waits(frame, 2, 1), 1) << "overwrites the result";
              EXPECT_EQ(waits(frame, 2, 0), 1) << "overwrites the input";
            }),
            "");
}

TEST_P(CudaTransport, ReportsMismatchedCollectives) {
  EXPECT_EQ(runOnce([](const Frame &frame) {
              if (frame.getIndex() < 2)
                return frame.allReduce(0, 1);
              frame.run({.axes = 1, .inputShape = Shape{2}, .site = "other: error: "}, 0, 1);
            }),
            "sum: error: rank 0 is in this collective, but rank 2 is in another, at other");
}

TEST_P(CudaTransport, ReportsADeadlock) {
  EXPECT_EQ(runOnce([](const Frame &frame) {
              if (frame.getIndex() == 1)
                frame.allReduce(0, 1);
              if (frame.getIndex() == 2)
                frame.receive(1, 0, 0);
            }),
            "sum: error: deadlock: no rank can go on\n  rank 0 has finished\n"
            "  rank 1 waits at sum\n  rank 2 waits at recv");
}

TEST_P(CudaTransport, ReportsBadMessages) {
  EXPECT_EQ(runOnce([](const Frame &frame) {
              if (frame.getIndex() == 0)
                frame.send(0, 1, 9);
            }),
            "send: error: 'comm.send' from rank 0 to rank 1 with tag 9 is never received");
  for (bool isEarly : {false, true})
    EXPECT_EQ(runOnce([&](const Frame &frame) {
                if (frame.getIndex() == 0)
                  frame.send(0, 1, 0, 3);
                if (isEarly)
                  frame.allReduce(0, 1);
                if (frame.getIndex() == 1)
                  frame.receive(1, 0, 0);
              }),
              "recv: error: 'comm.recv' expects 4xi64, but rank 0 sent 3xi64 at send");
}

TEST_P(CudaTransport, AFailedCheckOnOneRankFailsTheRun) {
  EXPECT_EQ(runOnce([](const Frame &frame) {
              frame.checkBelow(0, 22, "take: error: ");
              frame.allReduce(0, 1);
            }),
            "take: error: index 23 is out of range");
}

TEST_P(CudaTransport, ARankThatDropsOutOfATransferHangsNobody) {
  if (GetParam() == CudaComm::Nccl)
    spy.failOnce("ncclAllReduce", ncclSystemError);
  else
    spy.failOnce("cuMemcpyDtoDAsync", CUDA_ERROR_INVALID_VALUE);
  EXPECT_HAS(runOnce([](const Frame &frame) { frame.allReduce(0, 1); }),
             GetParam() == CudaComm::Nccl ? "sum: error: ncclAllReduce failed on rank"
                                          : "sum: error: cuMemcpyDtoDAsync failed");
}

INSTANTIATE_TEST_SUITE_P(, CudaTransport, testing::Values(CudaComm::Nccl, CudaComm::Copies),
                         [](const auto &info) {
                           return info.param == CudaComm::Nccl ? "Nccl" : "OnOneGpu";
                         });

TEST(CudaNccl, HasACommunicatorForEachSetOfAxes) {
  Spy spy(4);
  auto world = createWorld({2, 2, 1}, spy.getOptions());
  Script script(*world, 2, [](const Frame &frame) {
    for (AxisSet axes : {0b001, 0b101, 0b010, 0b001, 0b100})
      frame.allReduce(0, 1, "", axes);
  });
  ASSERT_EQ(script.run(), "");
  EXPECT_EQ(spy.count("ncclCommInitRankConfig"), 2 * 4);
  EXPECT_EQ(spy.count("ncclAllReduce"), 4 * 4);
}

TEST(CudaBest, TakesNcclIfEachRankHasAGpuAndElseCopiesDirectly) {
  for (auto [gpus, hasNccl] : {std::pair{3, true}, {3, false}, {2, true}}) {
    Spy spy(gpus);
    if (!hasNccl)
      spy.remove(CudaLibrary::Nccl);
    auto world = createWorld({3}, spy.getOptions(CudaOptions().comm));
    Script script(*world, 2, [](const Frame &frame) { frame.allReduce(0, 1); });
    emu::resetCounters();
    ASSERT_EQ(script.run(), "");
    EXPECT_EQ(emu::getCounters().bytesToHost, 3 * sizeof(DeviceStatus));
    EXPECT_EQ(script.get(1, 2), kSumOfThree);
    EXPECT_EQ(spy.count("ncclAllReduce"), gpus == 3 && hasNccl ? 3 : 0);
    EXPECT_EQ(spy.count("cuMemcpyPeerAsync") > 0, gpus < 3 || !hasNccl);
  }
}

/// One rank of a ThreadTransport, as a process of its own would see it.
class Process final : public Transport {
public:
  Process(ThreadTransport &all, std::barrier<> &meeting, int64_t rank)
      : all(all), meeting(meeting), rank(rank) {}

  const MeshShape &getMesh() const override { return all.getMesh(); }
  std::vector<int64_t> getLocalRanks() const override { return {rank}; }
  int64_t countRanksOnMachine() const override { return all.countRanksOnMachine(); }
  Communicator &getCommunicator(int64_t) override { return all.getCommunicator(rank); }
  void finishRank(int64_t) override { all.finishRank(rank); }

  void beginRun() override {
    meeting.arrive_and_wait();
    if (rank == 0)
      all.beginRun();
    meeting.arrive_and_wait();
  }

  Status endRun() override {
    meeting.arrive_and_wait();
    return all.endRun();
  }

private:
  ThreadTransport &all;
  std::barrier<> &meeting;
  int64_t rank;
};

void runAsThreeProcesses(
    const std::function<void(std::unique_ptr<Transport>, int64_t rank)> &main) {
  ThreadTransport all(MeshShape(Shape{3}), /*spin=*/false);
  std::barrier<> meeting(3);
  std::vector<std::jthread> processes;
  processes.reserve(3);
  for (int64_t rank = 0; rank < 3; ++rank)
    processes.emplace_back(main, std::make_unique<Process>(all, meeting, rank), rank);
}

TEST(CudaProcesses, EachHasOneRank) {
  for (CudaComm comm : {CudaComm::Nccl, CudaComm::Copies}) {
    Spy spy(comm == CudaComm::Nccl ? 3 : 2);
    runAsThreeProcesses([&](std::unique_ptr<Transport> hosts, int64_t rank) {
      auto world = take(createCudaWorld(std::move(hosts), spy.getOptions(comm)));
      Script script(*world, 3, [](const Frame &frame) {
        frame.allReduce(0, 1);
        frame.send(0, (frame.getIndex() + 1) % 3, 0);
        frame.receive(2, (frame.getIndex() + 2) % 3, 0);
      });
      for (int i = 0; i < 5; ++i) {
        // One process with a new buffer makes the others do without their graphs.
        if (i == 3 && rank == 1)
          script.replaceBuffer(1);
        EXPECT_EQ(script.run(), "");
        EXPECT_EQ(script.get(1, rank), kSumOfThree);
        EXPECT_EQ(script.get(2, rank), Script::getInitial((rank + 2) % 3));
      }
    });
    EXPECT_EQ(spy.count("cuGraphLaunch"), comm == CudaComm::Nccl ? 3 * 3 : 0);
  }
}

TEST(CudaProcesses, AllAbortWhenOneFailsInALaunchOrAReplay) {
  Spy spy(3);
  std::barrier<> meeting(3);
  runAsThreeProcesses([&](std::unique_ptr<Transport> hosts, int64_t rank) {
    auto world = take(createCudaWorld(std::move(hosts), spy.getOptions()));
    Script script(*world, 3, [](const Frame &frame) {
      frame.allReduce(0, 1);
      frame.addSeed(1, 2);
    });
    for (auto [before, function, code] :
         {std::tuple<int, const char *, int>{0, "cuLaunchKernel", CUDA_ERROR_INVALID_VALUE},
          {3, "cuGraphLaunch", CUDA_ERROR_LAUNCH_FAILED},
          {3, "ncclCommGetAsyncError", ncclRemoteError}}) {
      for (int i = 0; i < before; ++i)
        EXPECT_EQ(script.run(), "");
      meeting.arrive_and_wait();
      if (rank == 0)
        spy.failOnce(function, code);
      meeting.arrive_and_wait();
      EXPECT_HAS(script.run(), std::string(function) + " failed");
    }
    EXPECT_EQ(script.run(), "");
    EXPECT_EQ(script.get(2, rank), kSumOfThree);
  });
  EXPECT_EQ(spy.count("ncclCommAbort"), spy.count("ncclCommInitRankConfig"));
  EXPECT_EQ(spy.count("ncclCommAbort"), 4 * 3);
}

TEST(CudaProcesses, AllRunDirectlyOnceOneHasFailedToRecord) {
  for (const char *function : {"cuLaunchKernel", "cuGraphInstantiateWithFlags"}) {
    Spy spy(3);
    std::barrier<> meeting(3);
    runAsThreeProcesses([&](std::unique_ptr<Transport> hosts, int64_t rank) {
      auto world = take(createCudaWorld(std::move(hosts), spy.getOptions()));
      Script script(*world, 3, [](const Frame &frame) {
        frame.allReduce(0, 1);
        frame.addSeed(1, 2);
      });
      EXPECT_EQ(script.run(), "");
      meeting.arrive_and_wait();
      if (rank == 0)
        spy.failOnce(function, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
      meeting.arrive_and_wait();
      for (int i = 0; i < 4; ++i) {
        script.set(2, rank, Script::getInitial(0));
        EXPECT_EQ(script.run(), "");
        EXPECT_EQ(script.get(2, rank), kSumOfThree);
      }
    });
    EXPECT_EQ(spy.count("cuStreamBeginCapture"), 3);
    EXPECT_EQ(spy.count("cuGraphLaunch"), 0);
  }
}

TEST(CudaProcesses, AllHearThatOneHasNoDriver) {
  Spy spy(3);
  runAsThreeProcesses([&](std::unique_ptr<Transport> hosts, int64_t rank) {
    CudaOptions options = spy.getOptions();
    if (rank == 2)
      options.platform.resolve = [](CudaLibrary, const char *) { return Error{"no driver"}; };
    EXPECT_EQ(getMessage(createCudaWorld(std::move(hosts), options)), "no driver");
  });
}

} // namespace
} // namespace vmesh::test
