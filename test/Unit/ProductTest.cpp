//===- ProductTest.cpp - The CPU's products, at sizes that reach every edge of their tiles ===//

#include "Bf16StandIn.h"
#include "Choices.h"
#include "Harness.h"
#include "ModuleText.h"
#include "Settings.h"
#include "vmesh/Runtime/Library.h"

#include "llvm/Support/SaveAndRestore.h"

#include <gtest/gtest.h>

namespace vmesh::test {

using enum ElementType;

static std::string spellTensor(ElementType element, const Shape &shape) {
  return spellType({element, shape});
}

/// `op` takes %a and %b, or %a twice. It may be followed by `after`, which makes %z of %y.
static Program makeProgram(const std::string &op, const std::string &a, const std::string &b,
                           const std::string &result, const std::string &after = "") {
  return {text("func.func @main(%a: ", a, ", %b: ", b, ") -> ", result, " {\n  %y = vmesh.", op,
               " : (", a, ", ", b, ") -> ", result, "\n", after, "  return ",
               after.empty() ? "%y" : "%z", " : ", result, "\n}\n"),
          {{-2, 2}, {-2, 2}},
          {0}};
}

static Program drawProduct(Choices &choose, ElementType element) {
  auto drawSize = [&](int64_t most) {
    return choose.chance(30) ? choose.oneOf<int64_t>({16, 32, 64, 96}) : 4 + choose.below(most);
  };
  bool isDeep = choose.chance(25), isGram = choose.chance(20);
  int64_t batch = 1 + choose.below(2), k = isDeep ? 500 + choose.below(2800) : drawSize(330);
  int64_t m = drawSize(isDeep ? 40 : 130), n = isGram ? m : drawSize(isDeep ? 70 : 150);
  bool isLhsTurned = choose.chance(50), isRhsTurned = isGram ? isLhsTurned : choose.chance(50);
  std::string op = text("contract \"", isLhsTurned ? "bki," : "bik,", isRhsTurned ? "bkj" : "bjk",
                        "->bij\" %a, ", isGram ? "%a" : "%b");
  std::string result = spellTensor(choose.chance(50) ? element
                                   : element == F64  ? F64
                                                     : F32,
                                   {batch, m, n});
  return makeProgram(op,
                     spellTensor(element, isLhsTurned ? Shape{batch, k, m} : Shape{batch, m, k}),
                     spellTensor(element, isRhsTurned ? Shape{batch, k, n} : Shape{batch, n, k}),
                     result, choose.chance(30) ? "  %z = vmesh.relu %y : " + result + "\n" : "");
}

static Program drawConvolution(Choices &choose, ElementType element) {
  int64_t batch = 1 + choose.below(3), in = 3 + choose.below(14), out = 4 + choose.below(30);
  int64_t height = 3 + choose.below(8), width = 3 + choose.below(40),
          stride = 1 + choose.chance(25);
  std::string image = spellTensor(element, {batch, in, height, width});
  std::string weight = spellTensor(element, {out, in, 3, 3});
  std::string output =
      spellTensor(element, {batch, out, (height - 1) / stride + 1, (width - 1) / stride + 1});
  std::string rest = text(" %a, %b padding = [1, 1] strides = [", stride, ", ", stride, "]");
  switch (choose.below(3)) {
  case 0:
    return makeProgram("convolution \"nc,oc->no\"" + rest, image, weight, output);
  case 1:
    return makeProgram("convolution_input_grad \"no,oc->nc\"" + rest, output, weight, image);
  default:
    return makeProgram("convolution_weight_grad \"nc,no->oc\"" + rest, image, output, weight);
  }
}

/// The elements are small whole numbers, so every sum is exact in any order.
static void checkProducts(std::initializer_list<ElementType> elements) {
  const Settings &settings = getSettings();
  uint64_t count = settings.isLongRun ? settings.programs : 24;
  for (uint64_t seed = settings.seed; seed < settings.seed + count; ++seed) {
    Choices choose(seed);
    ElementType element = choose.oneOf(elements);
    Program program = (choose.chance(70) ? drawProduct : drawConvolution)(choose, element);
    ASSERT_EQ(runAgainstReference(program, seed).failure, "")
        << "with --seed=" << seed << " --programs=1\n"
        << program.text;
  }
}

TEST(Products, AreExact) { checkProducts({F32, F32, F64, BF16}); }

#ifdef __x86_64__

class Bf16Unit : public testing::TestWithParam<std::string> {
  void SetUp() override {
    if (!rt::hasCpuFeature("avx512bw") || getSettings().isEmulated)
      GTEST_SKIP() << "the stand-in needs AVX-512";
  }

  llvm::SaveAndRestore<std::string> cpu{getSettings().cpu, "skylake-avx512,+" + GetParam()};
  llvm::SaveAndRestore<bool> hasStandIn{getSettings().hasStandIn, true};
  Bf16StandIn standIn;
};

TEST_P(Bf16Unit, ProductsAreExact) {
  int64_t before = Bf16StandIn::countProducts();
  checkProducts({BF16});
  EXPECT_EQ(Bf16StandIn::countProducts() == before, rt::hasCpuFeature(GetParam()));
}

/// Attention of bf16 and its gradient, with results of f32, so that no rounding hides an error.
static Program drawAttention(Choices &choose) {
  int64_t queries = 17 + choose.below(120), keys = 20 + choose.below(150);
  int64_t width = choose.oneOf<int64_t>({32, 41, 64, 80});
  auto rows = [&](ElementType element, int64_t count) {
    return spellTensor(element, {count, width});
  };
  std::string q = rows(BF16, queries), k = rows(BF16, keys), each = spellTensor(F32, {queries});
  std::string results = text(rows(F32, queries), ", ", rows(F32, keys), ", ", rows(F32, keys));
  return {text("func.func @main(%q: ", q, ", %k: ", k, ", %v: ", k, ", %g: ", q, ", %delta: ", each,
               ") -> (", rows(F32, queries), ", ", results, ") {\n",
               "  %y, %peak, %total = vmesh.attention %q, %k, %v scale = 0.125 : (", q, ", ", k,
               ", ", k, ") -> (", rows(F32, queries), ", ", each, ", ", each, ")\n",
               "  %dq, %dk, %dv = vmesh.attention_grad %q, %k, %v, %g, %peak, %total, %delta scale "
               "= 0.125 : (",
               q, ", ", k, ", ", k, ", ", q, ", ", each, ", ", each, ", ", each, ") -> (", results,
               ")\n", "  return %y, %dq, %dk, %dv : ", rows(F32, queries), ", ", results, "\n}\n"),
          std::vector<Interval>(5, {-8, 8, 0.125}), std::vector<double>(4, 2e-4)};
}

TEST_P(Bf16Unit, AttentionKeepsMoreThanBf16) {
  int64_t before = Bf16StandIn::countProducts();
  for (uint64_t seed = getSettings().seed; seed < getSettings().seed + 4; ++seed) {
    Choices choose(seed);
    Program program = drawAttention(choose);
    ASSERT_EQ(runAgainstReference(program, seed).failure, "") << program.text;
  }
  EXPECT_EQ(Bf16StandIn::countProducts() > before,
            GetParam() == "amx-bf16" && !rt::hasCpuFeature(GetParam()));
}

INSTANTIATE_TEST_SUITE_P(Products, Bf16Unit, testing::Values("avx512bf16", "amx-bf16"),
                         [](const auto &info) { return info.index ? "Tiles" : "Pairs"; });

#endif

} // namespace vmesh::test
