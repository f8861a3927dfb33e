//===- MatmulTest.cpp - Products by cuBLASLt, against plain loops ---------===//

#include "Script.h"
#include "vmesh/Runtime/CudaAbi.h"

#include <cstring>

namespace vmesh::test {
namespace {

using namespace rt;
using enum ElementType;

std::vector<uint8_t> encode(int64_t element, const Numbers &numbers) {
  return visitElementType(static_cast<ElementType>(element), [&]<typename T>(T) {
    std::vector<uint8_t> bytes(numbers.size() * sizeof(T));
    for (size_t i = 0; i < numbers.size(); ++i) {
      auto value = static_cast<T>(static_cast<float>(numbers[i]));
      std::memcpy(bytes.data() + i * sizeof value, &value, sizeof value);
    }
    return bytes;
  });
}

class CudaMatmul : public testing::Test {
protected:
  /// `layout` holds the sizes and the strides of a MatmulHeader.
  std::string multiply(ElementType input, ElementType output,
                       const std::array<int64_t, 10> &layout) {
    std::array<int64_t, 12> words = {static_cast<int64_t>(input), static_cast<int64_t>(output)};
    std::ranges::copy(layout, words.begin() + 2);
    auto h = std::bit_cast<MatmulHeader>(words);

    int64_t count = std::max<int64_t>(200, h.batch);
    Numbers lhs(count), rhs(count), expected;
    for (int64_t i = 0; i < count; ++i) {
      lhs[i] = i * 5 % 7 - 3;
      rhs[i] = i * 3 % 11 - 5;
    }
    for (int64_t b = 0; b < h.batch; ++b)
      for (int64_t r = 0; r < h.rows; ++r)
        for (int64_t c = 0; c < h.columns; ++c) {
          int64_t &sum = expected.emplace_back(0);
          for (int64_t d = 0; d < h.depth; ++d)
            sum += lhs[b * h.lhsBatchStride + r * h.lhsRowStride + d * h.lhsDepthStride] *
                   rhs[b * h.rhsBatchStride + d * h.rhsDepthStride + c * h.rhsColumnStride];
        }

    Script script(
        *world, 3,
        [&](const Frame &frame) {
          vmesh_rt_cuda_matmul(frame.rank, &h, frame.buffers[0], frame.buffers[1], frame.buffers[2],
                               "dot: error: ");
        },
        count * 8);
    script.set(0, 0, encode(h.inputType, lhs));
    script.set(1, 0, encode(h.inputType, rhs));
    std::vector<uint8_t> bytes = encode(h.outputType, expected);
    // Directly, and then as a graph.
    for (int i = 0; i < 2; ++i) {
      script.set(2, 0, std::vector<uint8_t>(bytes.size(), 0xff));
      if (std::string failure = script.run(); !failure.empty())
        return failure;
      if (script.get<uint8_t>(2, 0, std::ssize(bytes)) != bytes)
        return "wrong values";
    }
    return "";
  }

  Spy spy{1};
  std::unique_ptr<World> world = createWorld({1}, spy.getOptions());
};

TEST_F(CudaMatmul, TakesEveryPairOfTypes) {
  for (auto [input, output] :
       {std::pair{F16, F16}, {F16, F32}, {BF16, BF16}, {BF16, F32}, {F32, F32}, {F64, F64}})
    EXPECT_EQ(multiply(input, output, {2, 3, 4, 5, 15, 5, 1, 20, 4, 1}), "") << getName(input);
  EXPECT_EQ(spy.count("cublasLtMatmulAlgoGetHeuristic"), 6);
}

TEST_F(CudaMatmul, TakesEveryLayout) {
  EXPECT_EQ(multiply(F32, F32, {2, 3, 4, 5, 15, 1, 3, 20, 4, 1}), "") << "lhs transposed";
  EXPECT_EQ(multiply(F32, F32, {2, 3, 4, 5, 15, 5, 1, 20, 1, 5}), "") << "rhs transposed";
  EXPECT_EQ(multiply(F32, F32, {2, 3, 4, 5, 5, 10, 1, 0, 1, 7}), "") << "gaps, and a shared rhs";
  EXPECT_EQ(multiply(F32, F32, {1, 1, 1, 5, 0, 0, 3, 0, 2, 0}), "") << "strided vectors";
  EXPECT_EQ(multiply(F32, F32, {1, 3, 4, 1, 0, 2, 0, 0, 0, 3}), "") << "an outer product";
  EXPECT_EQ(multiply(F32, F32, {70000, 1, 1, 1, 1, 0, 0, 1, 0, 0}), "") << "a long batch";
}

TEST_F(CudaMatmul, RefusesWhatTheLibraryCannotDo) {
  EXPECT_HAS(multiply(F32, F32, {1, 3, 4, 5, 0, 10, 2, 0, 4, 1}), "dot: error: cuBLASLt cannot");
  EXPECT_HAS(multiply(I32, I32, {1, 3, 4, 5, 0, 5, 1, 0, 4, 1}), "is not used for i32");
}

} // namespace
} // namespace vmesh::test
