//===- BaseTest.cpp - Shard geometry, 16-bit floats and memory ------------===//

#include "ModuleText.h"
#include "vmesh/Base/Buffer.h"

#include "llvm/ADT/APFloat.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <sstream>
#include <unistd.h>

namespace vmesh::test {

/// torch.chunk on a list, with empty chunks to make up the number.
static std::vector<Shape> chunk(const Shape &items, int64_t parts) {
  size_t room = 0;
  while (room * parts < items.size())
    ++room;
  std::vector<Shape> chunks(parts);
  for (size_t i = 0; i < items.size(); ++i)
    chunks[i / room].push_back(items[i]);
  return chunks;
}

static Shape listIndices(Chunk<int64_t> run) {
  Shape indices(run.size);
  std::iota(indices.begin(), indices.end(), run.offset);
  return indices;
}

TEST(ShardGeometry, SplitsAsTheDesignSays) {
  auto listSizes = [](const Shape &mesh, int64_t size) {
    ShardGeometry geometry(MeshShape(mesh), Shape{size},
                           std::vector(mesh.size(), Placement::shard(0)));
    Shape sizes;
    for (int64_t rank = 0; rank < countElements(mesh); ++rank)
      sizes.push_back(geometry.getShard(rank)[0].size);
    return sizes;
  };
  EXPECT_EQ(listSizes({4}, 5), (Shape{2, 2, 1, 0}));
  EXPECT_EQ(listSizes({2, 2}, 10), (Shape{3, 2, 3, 2}));
}

/// What each rank holds of `dim`, in rank order.
static std::vector<Shape> chunkByEachAxis(const Shape &mesh, const std::vector<Placement> &places,
                                          int64_t dim, int64_t size) {
  std::vector<Shape> held = {listIndices({0, size})};
  for (auto [parts, placement] : llvm::zip(mesh, places))
    for (const Shape &items : std::exchange(held, {}))
      llvm::append_range(held,
                         placement.isShard(dim) ? chunk(items, parts) : std::vector(parts, items));
  return held;
}

TEST(ShardGeometry, IsTorchChunkOneAxisAfterAnother) {
  std::vector options = {Placement::partial(Combiner::Sum), Placement::shard(0),
                         Placement::shard(1)};
  for (const Shape &sizes : {Shape{5}, Shape{4, 3}, Shape{3, 1, 4}, Shape{2, 3, 2}})
    for (const std::vector<Placement> &places : listProduct(std::vector(sizes.size(), options)))
      for (int64_t size = 0; size < 30; ++size) {
        SCOPED_TRACE(text(size, " as ", formatPlacements(places), " on ", spellDims(sizes)));
        ShardGeometry geometry(MeshShape(sizes), Shape{7, size}, places);
        size_t most = 0, least = size;
        for (auto [rank, items] : llvm::enumerate(chunkByEachAxis(sizes, places, 1, size))) {
          ASSERT_EQ(listIndices(geometry.getShard(rank)[1]), items);
          most = std::max(most, items.size());
          least = std::min(least, items.size());
        }
        ASSERT_EQ(geometry.getPaddedShape()[1], static_cast<int64_t>(most));
        ASSERT_EQ(ShardGeometry::hasPadding(geometry.getMesh(), size, geometry.getAxesSplitting(1)),
                  least < most);
      }
}

TEST(MeshShape, GroupsAreRowMajor) {
  MeshShape mesh(Shape{2, 3, 2});
  EXPECT_EQ(mesh.getGroup(9, 0b010), (Shape{7, 9, 11}));
  EXPECT_EQ(mesh.getGroup(9, 0b101), (Shape{2, 3, 8, 9}));
  for (AxisSet axes = 0; axes < 8; ++axes)
    for (int64_t rank = 0; rank < 12; ++rank)
      EXPECT_EQ(mesh.getGroup(rank, axes)[mesh.getIndexInGroup(rank, axes)], rank);
}

/// Widens every value, and rounds those at, beside and halfway between them.
template <typename Narrow>
static void checkAgainstLlvm(const llvm::fltSemantics &semantics) {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    auto widen = [&](uint16_t pattern) {
      return llvm::APFloat(semantics, llvm::APInt(16, pattern)).convertToFloat();
    };
    float value = widen(bits);
    auto actual = static_cast<float>(std::bit_cast<Narrow>(static_cast<uint16_t>(bits)));
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(actual) && std::isnan(static_cast<float>(Narrow(value)))) << bits;
      continue;
    }
    ASSERT_EQ(std::bit_cast<uint32_t>(actual), std::bit_cast<uint32_t>(value)) << bits;

    float next = widen(bits + 1);
    float gap = std::isfinite(next) ? next - value : value - widen(bits - 1);
    float halfway = value + gap / 2;
    for (float x :
         {value, halfway, std::nextafter(halfway, 0.0F), std::nextafter(halfway, halfway * 2)}) {
      llvm::APFloat rounded(x);
      bool isInexact = false;
      rounded.convert(semantics, llvm::APFloat::rmNearestTiesToEven, &isInexact);
      ASSERT_EQ(Narrow(x).bits, rounded.bitcastToAPInt().getZExtValue()) << x;
    }
  }
  // This NaN's payload is all in the bits that are dropped.
  EXPECT_TRUE(std::isnan(static_cast<float>(Narrow(std::bit_cast<float>(0x7F800001)))));
}

TEST(Half, ConvertsAsLlvmDoes) { checkAgainstLlvm<Half>(llvm::APFloat::IEEEhalf()); }

TEST(BFloat16, ConvertsAsLlvmDoes) { checkAgainstLlvm<BFloat16>(llvm::APFloat::BFloat()); }

TEST(Memory, IsLimitedByEveryControlGroupAroundTheProcess) {
  std::string root = testing::TempDir() + "groups-" + std::to_string(getpid());
  for (auto [file, limit] : {std::pair("/job/step/memory.max", "max"),
                             {"/job/memory.max", "700"},
                             {"/memory.max", "900"},
                             {"/memory/old/memory.limit_in_bytes", "500"}}) {
    std::filesystem::create_directories(std::filesystem::path(root + file).parent_path());
    std::ofstream(root + file) << limit << "\n";
  }
  for (auto [groups, limit] : {std::pair("0::/job/step\n", 700.0),
                               {"0::/\n", 900},
                               {"5:cpu:/job\n4:memory:/old/step\n", 500},
                               {"5:cpu:/old\n", INFINITY}}) {
    std::istringstream text(groups);
    EXPECT_EQ(findGroupLimit(text, root), limit) << groups;
  }
  std::filesystem::remove_all(root);
}

} // namespace vmesh::test
