//===- CollectivesTest.cpp - Collectives on GPUs, against those of host threads -===//

#include "Script.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <random>

namespace vmesh::test {
namespace {

using namespace rt;
using enum CollectiveKind;
using Bytes = std::vector<uint8_t>;

/// Integers of any bits, so that sums wrap. Floats are awkward ones now and then. With `isExact`,
/// their sums and products are the same in any order.
Bytes drawElements(ElementType element, int64_t count, bool isExact, std::mt19937_64 &random) {
  Bytes bytes(count * getByteWidth(element));
  visitElementType(element, [&]<typename T>(T) {
    for (int64_t i = 0; i < count; ++i) {
      T value;
      if constexpr (std::is_same_v<T, bool>) {
        value = random() % 3 != 0;
      } else if constexpr (std::is_integral_v<T>) {
        value = static_cast<T>(random());
      } else {
        double number = static_cast<double>(random() % 9) - 4.5;
        if (!isExact)
          number *= std::uniform_real_distribution(0.1, 1.0)(random);
        if (random() % 16 == 0)
          number = random() % 2 ? NAN : INFINITY;
        value =
            static_cast<T>(static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(number));
      }
      std::memcpy(bytes.data() + i * sizeof value, &value, sizeof value);
    }
  });
  return bytes;
}

/// Which NaN comes out is not promised.
Bytes unifyNans(ElementType element, Bytes bytes) {
  visitElementType(element, [&]<typename T>(T value) {
    if constexpr (!std::is_integral_v<T>)
      for (size_t at = 0; at < bytes.size(); at += sizeof value) {
        std::memcpy(static_cast<void *>(&value), bytes.data() + at, sizeof value);
        if (std::isnan(static_cast<float>(value)))
          std::memset(bytes.data() + at, 0xff, sizeof value);
      }
  });
  return bytes;
}

struct Setup {
  const char *name;
  CudaComm comm;
  int numDevices;
  bool inRankOrder;
};

class CudaCollectives : public testing::TestWithParam<Setup> {
protected:
  static constexpr int64_t kRanks = 6, kRoom = 1 << 13;

  CudaOptions getOptions() {
    CudaOptions options = spy.getOptions(GetParam().comm);
    options.combineInRankOrder = GetParam().inRankOrder;
    return options;
  }

  void compare(const Collective &collective, const std::vector<Bytes> &given = {}) {
    call = collective;
    int64_t size = mesh.getGroupSize(call.axes), count = countElements(call.inputShape);
    // The host sums an average of f64 in more bits than a GPU has.
    bool isExact = call.combiner == Combiner::Avg
                       ? call.element == ElementType::F64
                       : GetParam().comm == CudaComm::Nccl && !GetParam().inRankOrder &&
                             getByteWidth(call.element) > 2;
    for (int64_t rank = 0; rank < kRanks; ++rank) {
      Bytes input =
          given.empty() ? drawElements(call.element, count, isExact, random) : given[rank];
      onHost.set(0, rank, input);
      onDevice.set(0, rank, input);
    }
    ASSERT_EQ(onHost.run(), "");
    // A new program each time: one program's work may not change between runs.
    onDevice.program.identity = std::make_shared<char>();
    ASSERT_EQ(onDevice.run(), "");
    int64_t bytes = count * getByteWidth(call.element) * (call.concatDim < 0 ? 1 : size) /
                    (call.splitDim < 0 ? 1 : size);
    for (int64_t rank = 0; rank < kRanks; ++rank)
      ASSERT_EQ(unifyNans(call.element, onDevice.get<uint8_t>(1, rank, bytes)),
                unifyNans(call.element, onHost.get<uint8_t>(1, rank, bytes)))
          << "rank " << rank << ", kind " << static_cast<int>(call.kind) << ", axes " << call.axes
          << ", " << getName(call.element) << ", " << getName(call.combiner) << ", dims "
          << call.splitDim << " and " << call.concatDim << ", " << count << " elements";
  }

  MeshShape mesh{Shape{2, 1, 3}};
  Spy spy{GetParam().numDevices};
  std::unique_ptr<World> gpus = take(createCudaWorld(mesh, getOptions()));
  std::unique_ptr<World> threads = take(createThreadWorld(mesh));
  Collective call;
  Script onDevice{*gpus, 2, [&](const Frame &frame) { frame.run(call, 0, 1); }, kRoom};
  Script onHost{*threads, 2, [&](const Frame &frame) { frame.run(call, 0, 1); }, kRoom};
  std::mt19937_64 random{1}; // NOLINT(bugprone-random-generator-seed)
};

TEST_P(CudaCollectives, CombineEveryTypeInEveryWay) {
  for (int type = 0; type <= static_cast<int>(ElementType::F64); ++type)
    for (int way = 0; way < kNumCombiners; ++way) {
      auto element = static_cast<ElementType>(type);
      auto combiner = static_cast<Combiner>(way);
      if (combiner == Combiner::Avg && element < ElementType::F16)
        continue;
      compare({AllReduce, 0b101, element, combiner, -1, -1, Shape{25}});
      compare({ReduceScatter, 0b100, element, combiner, 1, -1, Shape{2, 6}});
    }
}

TEST_P(CudaCollectives, TakeEveryLayoutAndGroup) {
  const ElementType elements[] = {ElementType::Bool, ElementType::I16, ElementType::F32,
                                  ElementType::F64};
  for (AxisSet axes : {0b001, 0b010, 0b100, 0b111}) {
    int64_t size = mesh.getGroupSize(axes);
    auto draw = [&] { return elements[random() % 4]; };
    for (int64_t dim = 0; dim < 3; ++dim) {
      Shape shape = {3, 2, 2};
      compare({AllGather, axes, draw(), Combiner::Sum, -1, dim, shape});
      shape[dim] *= size;
      compare({ReduceScatter, axes, draw(), Combiner::Sum, dim, -1, shape});
      for (int64_t concatDim = 0; concatDim < 3; ++concatDim)
        compare({AllToAll, axes, draw(), Combiner::Sum, dim, concatDim, shape});
    }
    for (int64_t peer : {int64_t{0}, size / 2, size - 1})
      for (CollectiveKind kind : {Broadcast, Permute})
        compare({kind, axes, draw(), Combiner::Sum, -1, -1, Shape{5}, "", peer});
    // Some ranks, or all, have no element to combine.
    for (const Shape &shape : {Shape{}, Shape{2}, Shape{0, 3}})
      compare({AllReduce, axes, ElementType::F16, Combiner::Max, -1, -1, shape});
  }
}

TEST_P(CudaCollectives, AverageEqualValuesToThatValue) {
  const std::vector<double> values = {0.1,
                                      1.0 / 3,
                                      -0.0,
                                      std::numeric_limits<double>::max(),
                                      std::numeric_limits<double>::denorm_min(),
                                      -INFINITY};
  Bytes bytes(values.size() * 8);
  std::memcpy(bytes.data(), values.data(), bytes.size());
  compare({AllReduce, 0b111, ElementType::F64, Combiner::Avg, -1, -1, Shape{6}},
          std::vector(kRanks, bytes));
  EXPECT_EQ(onDevice.get<uint8_t>(1, 0, std::ssize(bytes)), bytes);
}

INSTANTIATE_TEST_SUITE_P(, CudaCollectives,
                         testing::Values(Setup{"Nccl", CudaComm::Nccl, 6, false},
                                         Setup{"NcclInRankOrder", CudaComm::Nccl, 6, true},
                                         Setup{"OnTwoGpus", CudaComm::Copies, 2, false}),
                         [](const auto &info) { return info.param.name; });

} // namespace
} // namespace vmesh::test
