//===- ThreadTransportTest.cpp - Collectives between threads --------------===//

#include "vmesh/Runtime/Threads/ThreadTransport.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <functional>
#include <thread>

namespace vmesh::rt {
namespace {

using Floats = std::vector<float>;
using enum CollectiveKind;

constexpr AxisSet kOuter = 0b01, kInner = 0b10, kBoth = 0b11;
constexpr std::array<int64_t, 2> kShape = {2, 3};

/// A 2x3 mesh. The parameter says whether a waiting rank polls before it sleeps.
class Threads : public testing::TestWithParam<bool> {
protected:
  /// Gives the failure, or an empty string.
  std::string runRanks(const std::function<void(Communicator &)> &program) {
    transport.beginRun();
    std::array<std::thread, 6> threads;
    for (int64_t rank = 0; rank < 6; ++rank)
      threads[rank] = std::thread([&, rank] {
        program(transport.getCommunicator(rank));
        transport.finishRank(rank);
      });
    for (std::thread &thread : threads)
      thread.join();
    Status outcome = transport.endRun();
    return outcome ? "" : outcome.getError().message;
  }

  /// Rank r gives [[10r, 10r + 1, 10r + 2], [10r + 3, 10r + 4, 10r + 5]].
  static Floats exchange(Communicator &self, Collective call, size_t outputSize) {
    Floats input, output(outputSize);
    for (int i = 0; i < 6; ++i)
      input.push_back(10 * self.getRank() + i);
    call.inputShape = kShape;
    self.run(call, input.data(), output.data());
    return output;
  }

  void expectOutputs(const Collective &call, const std::array<Floats, 6> &expected) {
    std::array<Floats, 6> outputs;
    auto program = [&](Communicator &self) {
      outputs[self.getRank()] = exchange(self, call, expected[0].size());
    };
    EXPECT_EQ(runRanks(program), "");
    EXPECT_EQ(outputs, expected);
  }

  void expectToWork() {
    Floats sum = {150, 156, 162, 168, 174, 180};
    expectOutputs({AllReduce, kBoth}, {sum, sum, sum, sum, sum, sum});
  }

private:
  ThreadTransport transport{MeshShape(kShape), GetParam()};
};

} // namespace

TEST_P(Threads, AllReduce) {
  expectToWork();
  auto expectRows = [&](Combiner by, const Floats &first, const Floats &second) {
    expectOutputs({.axes = kInner, .combiner = by}, {first, first, first, second, second, second});
  };
  expectRows(Combiner::Avg, {10, 11, 12, 13, 14, 15}, {40, 41, 42, 43, 44, 45});
  expectRows(Combiner::Max, {20, 21, 22, 23, 24, 25}, {50, 51, 52, 53, 54, 55});
  expectRows(Combiner::Min, {0, 1, 2, 3, 4, 5}, {30, 31, 32, 33, 34, 35});
  expectRows(Combiner::Prod, {0, 231, 528, 897, 1344, 1875},
             {60000, 64821, 69888, 75207, 80784, 86625});
}

TEST_P(Threads, AllGather) {
  Floats a = {0, 1, 2, 30, 31, 32, 3, 4, 5, 33, 34, 35};
  Floats b = {10, 11, 12, 40, 41, 42, 13, 14, 15, 43, 44, 45};
  Floats c = {20, 21, 22, 50, 51, 52, 23, 24, 25, 53, 54, 55};
  expectOutputs({.kind = AllGather, .axes = kOuter, .concatDim = 1}, {a, b, c, a, b, c});
}

TEST_P(Threads, ReduceScatter) {
  expectOutputs({.kind = ReduceScatter, .axes = kInner, .splitDim = 1},
                {{{30, 39}, {33, 42}, {36, 45}, {120, 129}, {123, 132}, {126, 135}}});
}

TEST_P(Threads, AllToAll) {
  expectOutputs({.kind = AllToAll, .axes = kInner, .splitDim = 1, .concatDim = 0},
                {{{0, 3, 10, 13, 20, 23},
                  {1, 4, 11, 14, 21, 24},
                  {2, 5, 12, 15, 22, 25},
                  {30, 33, 40, 43, 50, 53},
                  {31, 34, 41, 44, 51, 54},
                  {32, 35, 42, 45, 52, 55}}});
}

TEST_P(Threads, MaxAndMinKeepTheNanOfAnyRank) {
  auto program = [](Communicator &self) {
    for (Combiner by : {Combiner::Max, Combiner::Min}) {
      Floats input(6, 1), output(6);
      input[self.getRank()] = NAN;
      self.run({.axes = kBoth, .combiner = by, .inputShape = kShape}, input.data(), output.data());
      EXPECT_TRUE(std::ranges::all_of(output, [](float x) { return std::isnan(x); }));
    }
  };
  EXPECT_EQ(runRanks(program), "");
}

TEST_P(Threads, GroupsThatOverlapKeepInStep) {
  auto program = [](Communicator &self) {
    int64_t rank = self.getRank();
    for (int round = 0; round < 100; ++round) {
      EXPECT_EQ(exchange(self, {AllReduce, kOuter}, 6)[0], 30 + 20 * (rank % 3));
      EXPECT_EQ(exchange(self, {AllReduce, kInner}, 6)[0], rank < 3 ? 30 : 120);
    }
  };
  EXPECT_EQ(runRanks(program), "");
}

TEST_P(Threads, AFailingRankStopsAll) {
  for (int failingRound = 0; failingRound < 12; ++failingRound) {
    auto program = [&](Communicator &self) {
      for (int round = 0; !self.hasFailed(); ++round) {
        if (round == failingRound && self.getRank() == round % 6)
          self.fail("out of range");
        exchange(self, {AllReduce, round % 2 ? kOuter : kInner}, 6);
      }
    };
    EXPECT_EQ(runRanks(program), "out of range");
    expectToWork();
  }
}

TEST_P(Threads, MismatchedCollectivesAreReported) {
  auto program = [](Communicator &self) {
    Collective sum{.axes = kBoth, .site = "p.mlir:1:1: error: "};
    Collective max{.axes = kBoth, .combiner = Combiner::Max, .site = "p.mlir:2:1: error: "};
    exchange(self, self.getRank() == 4 ? max : sum, 6);
  };
  EXPECT_EQ(runRanks(program), "p.mlir:1:1: error: rank 0 is in this collective, but rank 4 is in "
                               "another, at p.mlir:2:1");
  expectToWork();
}

TEST_P(Threads, DeadlockIsReported) {
  std::string failure = runRanks([](Communicator &self) {
    if (self.getRank() != 5)
      exchange(self, {.axes = self.getRank() ? kBoth : kInner, .site = "p.mlir:3:1: error: "}, 6);
  });
  for (const char *part : {"p.mlir:3:1: error: deadlock", "rank 4 waits at", "rank 5 has finished"})
    EXPECT_NE(failure.find(part), std::string::npos) << failure;
  expectToWork();
}

INSTANTIATE_TEST_SUITE_P(, Threads, testing::Bool(),
                         [](const auto &spin) { return spin.param ? "Polling" : "Sleeping"; });

} // namespace vmesh::rt
