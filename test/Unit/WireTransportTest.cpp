//===- WireTransportTest.cpp - Processes on a wire, against threads -------===//

#include "../../lib/Runtime/Wires/FrameStream.h"
#include "vmesh/Runtime/Threads/ThreadTransport.h"
#include "vmesh/Runtime/Wire.h"

#include <gtest/gtest.h>

#include <cmath>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <random>
#include <thread>

namespace vmesh::rt {
namespace {

using enum CollectiveKind;
using Bytes = std::vector<std::byte>;
using Body = std::function<void(Communicator &)>;

constexpr int64_t kRanks = 6, kMaxBytes = 4099;
constexpr AxisSet kOuterAxis = 0b01, kInnerAxis = 0b10, kBothAxes = 0b11;
const MeshShape kMesh(Shape{2, 3});

/// The least that a wire may be. It buffers nothing, so a send ends only when it has been received.
struct Network {
  struct End {
    void *data;
    int64_t bytes;
    bool isDone = false;
  };
  struct Lane {
    std::deque<std::shared_ptr<End>> sends, receives;
  };

  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::pair<int64_t, int64_t>, Lane> lanes;
  std::array<int64_t, kRanks> bytesSent{};
  int64_t deadRank = -1;
};

class LocalWire : public Wire {
public:
  LocalWire(Network &network, int64_t rank, bool polls)
      : network(network), rank(rank), polls(polls) {}

  int64_t getRank() const override { return rank; }
  int64_t getSize() const override { return kRanks; }
  int64_t countRanksOnMachine() const override { return kRanks; }
  int64_t getMaxBytes() const override { return kMaxBytes; }
  bool canPoll() const override { return polls; }

  Result<std::unique_ptr<Transfer>> send(int64_t peer, const void *data, int64_t bytes) override {
    return begin(peer, const_cast<void *>(data), bytes, /*isSend=*/true);
  }
  Result<std::unique_ptr<Transfer>> receive(int64_t peer, void *data, int64_t bytes) override {
    return begin(peer, data, bytes, /*isSend=*/false);
  }

private:
  struct LocalTransfer : Transfer {
    LocalTransfer(Network &network, int64_t peer, std::shared_ptr<Network::End> end)
        : network(network), peer(peer), end(std::move(end)) {}
    ~LocalTransfer() override { EXPECT_TRUE(isDone()) << "a transfer was abandoned"; }

    bool isOver() const { return end->isDone || peer == network.deadRank; }
    bool isDone() final {
      std::lock_guard lock(network.mutex);
      return isOver();
    }
    Status wait() override {
      std::unique_lock lock(network.mutex);
      network.changed.wait(lock, [&] { return isOver(); });
      return end->isDone ? Status() : Error{"connection closed"};
    }

    Network &network;
    int64_t peer;
    std::shared_ptr<Network::End> end;
  };

  std::unique_ptr<Transfer> begin(int64_t peer, void *data, int64_t bytes, bool isSend) {
    EXPECT_TRUE(bytes > 0 && bytes <= kMaxBytes && peer != rank) << bytes << " bytes";
    auto end = std::make_shared<Network::End>(Network::End{data, bytes});
    std::lock_guard lock(network.mutex);
    Network::Lane &lane = network.lanes[isSend ? std::pair(rank, peer) : std::pair(peer, rank)];
    (isSend ? lane.sends : lane.receives).push_back(end);
    network.bytesSent[rank] += isSend ? bytes : 0;
    if (!lane.sends.empty() && !lane.receives.empty()) {
      Network::End &from = *lane.sends.front(), &to = *lane.receives.front();
      EXPECT_EQ(from.bytes, to.bytes);
      std::memcpy(to.data, from.data, std::min(from.bytes, to.bytes));
      from.isDone = to.isDone = true;
      lane.sends.pop_front();
      lane.receives.pop_front();
      network.changed.notify_all();
    }
    return std::make_unique<LocalTransfer>(network, peer, end);
  }

  Network &network;
  int64_t rank;
  bool polls;
};

void onEveryRank(const std::function<void(int64_t)> &job) {
  std::array<std::thread, kRanks> threads;
  for (int64_t rank = 0; rank < kRanks; ++rank)
    threads[rank] = std::thread(job, rank);
  for (std::thread &thread : threads)
    thread.join();
}

/// The parameter says whether the wire can poll.
class Wires : public testing::TestWithParam<bool> {
protected:
  Wires() {
    for (int64_t rank = 0; rank < kRanks; ++rank)
      transports[rank] = std::move(
          *createWireTransport(kMesh, std::make_shared<LocalWire>(network, rank, GetParam())));
  }

  std::string runRank(int64_t rank, const Body &body) {
    Status outcome = runTogether(*transports[rank], [&](Communicator &self) {
      body(self);
      return Status();
    });
    return outcome ? "" : outcome.getError().message;
  }

  /// Gives the failure, which must be the same on every rank, or an empty string.
  std::string runRanks(const Body &body) {
    std::array<std::string, kRanks> outcomes;
    onEveryRank([&](int64_t rank) { outcomes[rank] = runRank(rank, body); });
    for (const std::string &outcome : outcomes)
      EXPECT_EQ(outcome, outcomes[0]);
    for (const auto &[ends, lane] : network.lanes)
      EXPECT_TRUE(lane.sends.empty() && lane.receives.empty()) << "the wire is not empty";
    return outcomes[0];
  }

  static float sumRanks(Communicator &self, Collective call, int64_t count = 1) {
    std::vector<float> input(count, static_cast<float>(self.getRank())), output(count);
    call.inputShape = {&count, 1};
    self.run(call, input.data(), output.data());
    return output.back();
  }

  void expectFailure(const Body &body, const std::vector<std::string> &parts) {
    std::string failure = runRanks(body);
    for (const std::string &part : parts)
      EXPECT_NE(failure.find(part), std::string::npos) << failure;
    EXPECT_EQ(
        runRanks([](Communicator &self) { EXPECT_EQ(sumRanks(self, {.axes = kBothAxes}), 15); }),
        "");
  }

  Network network;
  std::array<std::unique_ptr<Transport>, kRanks> transports;
};

struct DrawnCall {
  Collective call;
  Shape shape;
};

DrawnCall drawCall(std::mt19937 &random, int number) {
  auto below = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
  Collective call{.kind = static_cast<CollectiveKind>(number % 6),
                  .axes = static_cast<AxisSet>(below(4)),
                  .element = static_cast<ElementType>(1 + below(12)),
                  .combiner = static_cast<Combiner>(below(kNumCombiners))};
  if (call.combiner == Combiner::Avg)
    call.element = ElementType::F16;
  // Some are empty, and some are large enough to take two steps.
  Shape shape = {below(4), 1 + below(3), number % 5 == 0 ? 3001 : 1 + below(5)};
  int64_t size = kMesh.getGroupSize(call.axes);
  if (call.kind == ReduceScatter || call.kind == AllToAll) {
    call.splitDim = below(3);
    shape[call.splitDim] *= size;
  }
  if (call.kind == AllGather || call.kind == AllToAll)
    call.concatDim = below(3);
  if (call.kind == Broadcast || call.kind == Permute)
    call.peer = below(size);
  return {call, shape};
}

/// Which NaN the sum of two is depends on the instruction that adds them.
void unifyNans(ElementType element, Bytes &bytes) {
  visitElementType(element, [&]<typename T>(T) {
    if constexpr (!std::is_integral_v<T>)
      for (T &value : std::span(reinterpret_cast<T *>(bytes.data()), bytes.size() / sizeof(T)))
        if (std::isnan(static_cast<float>(value)))
          value = T(NAN);
  });
}

/// The inputs are random bits, so floats are of every size and some are NaN.
std::vector<Bytes> runDrawnCalls(Communicator &self) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): every rank must draw the same calls.
  std::mt19937 common(0), own(self.getRank());
  std::vector<Bytes> outputs;
  for (int number = 0; number < 150; ++number) {
    auto [call, shape] = drawCall(common, number);
    call.inputShape = shape;
    Bytes input(countElements(shape) * getByteWidth(call.element));
    std::ranges::generate(input, [&] { return static_cast<std::byte>(own()); });
    Bytes &output = outputs.emplace_back(input.size() * (call.kind == AllGather ? kRanks : 1));
    self.run(call, input.data(), output.data());
    unifyNans(call.element, output);
  }
  return outputs;
}

Message letter(int64_t peer, int64_t tag, int64_t count = 1) {
  return {kBothAxes, peer % kRanks, tag, {ElementType::I64, {count}}, "p.mlir:4:1: error: "};
}

} // namespace

TEST_P(Wires, CollectivesGiveTheBitsThatThreadsGive) {
  std::array<std::vector<Bytes>, kRanks> got, want;
  ThreadTransport threads(kMesh, /*spin=*/false);
  threads.beginRun();
  onEveryRank([&](int64_t rank) { want[rank] = runDrawnCalls(threads.getCommunicator(rank)); });
  EXPECT_EQ(runRanks([&](Communicator &self) { got[self.getRank()] = runDrawnCalls(self); }), "");
  for (int64_t rank = 0; rank < kRanks; ++rank)
    for (size_t number = 0; number < want[rank].size(); ++number)
      ASSERT_TRUE(got[rank][number] == want[rank][number]) << "call " << number << " on " << rank;
}

TEST_P(Wires, NoRankSendsALargeTensorTwiceOver) {
  constexpr int64_t kCount = 60'000, kBytes = kCount * sizeof(float);
  for (CollectiveKind kind : {AllReduce, Broadcast}) {
    network.bytesSent = {};
    runRanks([&](Communicator &self) {
      EXPECT_EQ(sumRanks(self, {.kind = kind, .axes = kBothAxes, .peer = 4}, kCount),
                kind == AllReduce ? 15 : 4);
    });
    EXPECT_LT(std::ranges::max(network.bytesSent), 2 * kBytes);
  }
}

TEST_P(Wires, MessagesPassEachOtherAndCollectives) {
  constexpr int64_t kCount = 3000;
  auto body = [](Communicator &self) {
    int64_t rank = self.getRank(), previous = (rank + kRanks - 1) % kRanks;
    for (int64_t tag : {1, 2, 1, 3})
      self.send(letter(tag == 3 ? rank : rank + 1, tag, kCount),
                Shape(kCount, 10 * rank + tag).data());
    EXPECT_EQ(sumRanks(self, {.axes = kInnerAxis}), rank < 3 ? 3 : 12);
    for (int64_t tag : {3, 2, 1, 1}) {
      Shape got(kCount);
      int64_t source = tag == 3 ? rank : previous;
      self.receive(letter(source, tag, kCount), got.data());
      EXPECT_TRUE(got == Shape(kCount, 10 * source + tag));
    }
  };
  EXPECT_EQ(runRanks(body), "");
}

TEST_P(Wires, AFailingRankStopsAll) {
  for (int failingRound = 0; failingRound < 12; ++failingRound)
    expectFailure(
        [&](Communicator &self) {
          for (int round = 0; !self.hasFailed(); ++round) {
            if (round == failingRound && self.getRank() == round % kRanks)
              self.fail("out of range");
            sumRanks(self, {round % 3 ? AllReduce : Permute, round % 2 ? kOuterAxis : kInnerAxis},
                     9000);
            sumRanks(self, {.kind = Permute, .axes = kBothAxes, .peer = 1});
          }
        },
        {"out of range"});
}

TEST_P(Wires, MisuseIsReported) {
  expectFailure(
      [](Communicator &self) {
        sumRanks(self, {.axes = kBothAxes,
                        .combiner = self.getRank() == 4 ? Combiner::Max : Combiner::Sum,
                        .site = self.getRank() == 4 ? "p.mlir:2:1: error: " : ""});
      },
      {"is in this collective, but rank", "p.mlir:2:1"});
  expectFailure(
      [](Communicator &self) {
        if (self.getRank() != 5)
          sumRanks(self, {.axes = kInnerAxis, .site = "p.mlir:3:1: error: "});
      },
      {"p.mlir:3:1: error: deadlock", "rank 5 has finished"});
  int64_t word = 0;
  expectFailure(
      [&](Communicator &self) {
        if (self.getRank() == 2)
          self.send(letter(4, 7), &word);
      },
      {"p.mlir:4:1: error: 'comm.send' from rank 2 to rank 4 with tag 7 is never received"});
  expectFailure(
      [&](Communicator &self) {
        if (self.getRank() == 2)
          self.send(letter(4, 7, 0), nullptr);
        if (self.getRank() == 4)
          self.receive(letter(2, 7), &word);
      },
      {"expects 1xi64, but rank 2 sent 0xi64 at p.mlir:4:1"});
}

TEST_P(Wires, TheOthersLearnOfARankThatDies) {
  network.deadRank = 3;
  onEveryRank([&](int64_t rank) {
    if (rank == network.deadRank)
      return;
    std::string failure =
        runRank(rank, [](Communicator &self) { sumRanks(self, {.axes = kBothAxes}); });
    EXPECT_NE(failure.find("has lost rank 3: connection closed"), std::string::npos) << failure;
  });
}

TEST_P(Wires, AMessageThatIsCutOffFailsItsReceiverAtOnce) {
  ArrayType type{ElementType::U8, {3 * kMaxBytes}};
  Message message{.axes = kBothAxes, .peer = 3, .type = type};
  Frame frame{.kind = Frame::Kind::Message, .axes = kBothAxes};
  frame.bytes = frame.shape[0] = type.getByteSize();
  frame.element = static_cast<int32_t>(type.element);
  frame.ndim = 1;
  // Rank 3 has died after the header.
  LocalWire dying(network, 3, GetParam());
  auto header = dying.send(0, &frame, sizeof frame);
  network.deadRank = 3;
  onEveryRank([&](int64_t rank) {
    if (rank == 3)
      return;
    runRank(rank, [&](Communicator &self) {
      Bytes room(type.getByteSize());
      if (rank == 0) {
        self.receive(message, room.data());
        EXPECT_TRUE(self.hasFailed());
      }
    });
  });
}

TEST_P(Wires, ACircleOfWaitsIsReported) {
  expectFailure(
      [](Communicator &self) {
        int64_t word = 0;
        self.receive(letter(1 + self.getRank() % 3, 0), &word);
      },
      {"p.mlir:4:1: error: deadlock", "rank 1 waits at", "rank 2 waits at", "rank 3 waits at"});
}

TEST_P(Wires, ASlowRankIsNoDeadlock) {
  auto body = [](Communicator &self) {
    int64_t rank = self.getRank(), word = 0;
    if (rank == 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(1300));
    else
      self.receive(letter(rank - 1, 0), &word);
    self.send(letter(rank + 1, 0), &word);
    if (rank == 0)
      self.receive(letter(kRanks - 1, 0), &word);
  };
  EXPECT_EQ(runRanks(body), "");
}

TEST_P(Wires, AFailureStopsARankThatNeverWaits) {
  expectFailure(
      [](Communicator &self) {
        if (self.getRank() == 1)
          self.fail("out of range");
        while (!self.hasFailed())
          std::this_thread::yield();
      },
      {"out of range"});
}

INSTANTIATE_TEST_SUITE_P(, Wires, testing::Bool(),
                         [](const auto &polls) { return polls.param ? "Polling" : "Blocking"; });

} // namespace vmesh::rt
