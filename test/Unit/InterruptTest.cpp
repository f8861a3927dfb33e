//===- InterruptTest.cpp - Compiled code that is told to stop -------------===//
//
// The caller says no at the runtime's n-th question, so no clock decides where a run stops.
//
//===----------------------------------------------------------------------===//

#include "Harness.h"
#include "ModuleText.h"
#include "vmesh/Emulator/Emulator.h"
#include "vmesh/ExecutionEngine/Executable.h"
#include "vmesh/Runtime/CudaWorld.h"
#include "vmesh/Runtime/ShardedArray.h"

#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

#include <atomic>

namespace vmesh::test {
namespace {

using Numbers = std::vector<double>;

/// A @main on tensors of f64.
class Interruptible {
public:
  Interruptible(const std::string &source, bool isEmulated) {
    auto module = parseSourceString<ModuleOp>(source, &getContext());
    CompileOptions options;
    options.target = isEmulated ? CompileTarget::CudaEmulated : CompileTarget::Cpu;
    executable = std::move(*Executable::compile(*module, "main", options));
    const rt::EntryType &type = getType();
    world =
        std::move(*(isEmulated ? rt::createCudaWorld(type.mesh, {.platform = emu::getPlatform()})
                               : rt::createThreadWorld(type.mesh)));
    for (const rt::ShardedArrayType &argument : type.arguments)
      arrays.push_back(*rt::ShardedArray::allocate(*world, argument));
    for (auto [result, donor] : llvm::zip_equal(type.results, type.donors))
      arrays.push_back(donor ? arrays[*donor] : *rt::ShardedArray::allocate(*world, result));
  }

  const rt::EntryType &getType() const { return executable->getProgram().type; }
  int64_t countQuestions() const { return asked; }

  Status run(ArrayRef<Array> arguments, int64_t patience = INT64_MAX) {
    for (auto [array, argument] : llvm::zip(arrays, arguments))
      EXPECT_TRUE(array.distribute(argument.data()));
    asked = 0;
    limit = patience;
    auto mustStop = [](void *self) -> int32_t {
      auto &that = *static_cast<Interruptible *>(self);
      return ++that.asked > that.limit;
    };
    return world->run(executable->getProgram(), llvm::to_vector(llvm::make_pointer_range(arrays)),
                      0, {mustStop, this});
  }

  /// The first result is cleared, so that a later run must write it again.
  Numbers takeResult() {
    rt::ShardedArray &result = arrays[getType().arguments.size()];
    Array whole = std::move(*result.assemble());
    Numbers numbers(whole.elements<double>().begin(), whole.elements<double>().end());
    EXPECT_TRUE(result.distribute(reinterpret_cast<std::byte *>(Numbers(numbers.size()).data())));
    return numbers;
  }

private:
  std::unique_ptr<Executable> executable;
  std::unique_ptr<rt::World> world;
  std::vector<rt::ShardedArray> arrays;
  std::atomic<int64_t> asked = 0;
  int64_t limit = 0;
};

/// `body` makes %y of %x, a line of half a million in no order, in a kernel that is a single task.
void expectStopsWithin(const std::string &result, const std::string &body) {
  std::string source = text("!x = tensor<524288xf64>\n!y = ", result, R"(
    func.func @main(%x: !x) -> !y {
    )",
                            body, "\nreturn %y : !y }");
  Array x = std::move(*Array::allocate({ElementType::F64, {1 << 19}}));
  for (auto [i, element] : llvm::enumerate(x.elements<double>()))
    element = static_cast<double>(1 + i * 40503 % (1 << 19));
  Interruptible program(source, /*isEmulated=*/false);
  ASSERT_TRUE(program.run(x));
  Numbers whole = program.takeResult();
  int64_t questions = program.countQuestions();
  ASSERT_GE(questions, 8);
  ASSERT_FALSE(program.run(x, questions / 2));
  EXPECT_NE(program.takeResult(), whole);
  ASSERT_TRUE(program.run(x));
  EXPECT_EQ(program.takeResult(), whole);
}

/// Argument 0 is donated to result 0, and the reference says what that is to be.
void expectOldOrNew(const std::string &source, bool isEmulated = false) {
  Interruptible program(source, isEmulated);
  ASSERT_EQ(program.getType().donors[0], 0);
  Result<Expectation> expected =
      runReference({source, std::vector<Interval>(program.getType().arguments.size(), {1, 4})}, 1);
  ASSERT_TRUE(expected) << expected.getError().message;
  std::span<const double> old = expected->arguments[0].elements<double>(),
                          written = expected->results[0].elements<double>();
  ASSERT_TRUE(program.run(expected->arguments));
  constexpr int64_t kMostStops = 24;
  int64_t questions = program.countQuestions();
  for (int64_t stop = 0; stop < questions; stop += 1 + questions / kMostStops) {
    std::ignore = program.run(expected->arguments, stop);
    for (auto [i, found] : llvm::enumerate(program.takeResult()))
      if (found != old[i] && found != written[i])
        FAIL() << "after " << stop << " questions, element " << i << " is " << found << ", and not "
               << old[i] << " or " << written[i];
  }
  ASSERT_TRUE(program.run(expected->arguments));
  EXPECT_TRUE(std::ranges::equal(program.takeResult(), written));
}

constexpr const char *kAfterACollective = R"(
  vmesh.mesh @mesh <dp = 3>
  !x = !vmesh.tensor<5xf64, @mesh, [replicate]>
  !g = !vmesh.tensor<7x5xf64, @mesh, [shard(0)]>
  func.func @main(%x: !x {vmesh.donate}, %g: !g) -> !x {
    %sum = vmesh.reduce sum %g dims = [0] : (!g) -> !x
    %y = vmesh.mul %x, %sum : !x
    return %y : !x
  })";

} // namespace

TEST(Interrupt, EndsASort) {
  expectStopsWithin("!x", "%y, %i = vmesh.sort %x dim = 0 : (!x) -> (!y, tensor<524288xi64>)");
}

TEST(Interrupt, EndsATopK) {
  expectStopsWithin("tensor<3xf64>",
                    "%y, %i = vmesh.top_k %x dim = 0 k = 3 : (!x) -> (!y, tensor<3xi64>)");
}

TEST(Interrupt, EndsAScan) { expectStopsWithin("!x", "%y = vmesh.scan sum %x dim = 0 : !x"); }

TEST(Interrupt, EndsAScatter) {
  expectStopsWithin("tensor<2xf64>", R"(
    %updates = vmesh.broadcast %x dims = [1] : (!x) -> tensor<16x524288xf64>
    %ones = vmesh.full 1 : tensor<16x524288xi64>
    %table = vmesh.full 0.0 : !y
    %y = vmesh.scatter sum %updates into %table[%ones] table_dims = [none] index_dims = [0, 1]
        {unchecked} : (tensor<16x524288xf64>, !y, tensor<16x524288xi64>) -> !y)");
}

TEST(Interrupt, EndsADeepProduct) {
  expectStopsWithin("tensor<16x16xf64>", R"(
    %a = vmesh.reshape %x : (!x) -> tensor<16x32768xf64>
    %b = vmesh.reshape %x : (!x) -> tensor<32768x16xf64>
    %y = vmesh.matmul %a, %b : (tensor<16x32768xf64>, tensor<32768x16xf64>) -> !y)");
}

TEST(Interrupt, LeavesNoTemporaryInADonatedArgument) {
  expectOldOrNew(R"(
    !x = tensor<6xf64>
    func.func @main(%x: !x {vmesh.donate}, %g: !x) -> !x {
      %t = vmesh.add %x, %g : !x
      %sums = vmesh.scan sum %t dim = 0 : !x
      %y = vmesh.mul %t, %sums : !x
      return %y : !x
    })");
}

TEST(Interrupt, LeavesNoUnfinishedSumInADonatedArgument) {
  expectOldOrNew(R"(
    !x = tensor<2xf64>
    func.func @main(%x: !x {vmesh.donate}, %g: tensor<2x300000xf64>) -> !x {
      %sums = vmesh.reduce sum %g dims = [1] : (tensor<2x300000xf64>) -> !x
      %y = vmesh.add %x, %sums : !x
      return %y : !x
    })");
}

/// The sums are stored, since they are a result too, and both kernels share the tiles of %g.
TEST(Interrupt, LeavesNoUnfinishedSumOfATileInADonatedArgument) {
  expectOldOrNew(R"(
    !x = tensor<16xf64>
    !g = tensor<16x262144xi8>
    !wide = tensor<16x262144xf64>
    func.func @main(%x: !x {vmesh.donate}, %g: !g) -> (!x, !x) {
      %wide = vmesh.cast %g : (!g) -> !wide
      %sums = vmesh.reduce sum %wide dims = [1] : (!wide) -> !x
      %head = vmesh.slice %g dim = 1 start = 0 : (!g) -> tensor<16x2xi8>
      %least = vmesh.reduce min %head dims = [1] : (tensor<16x2xi8>) -> tensor<16xi8>
      %scale = vmesh.cast %least : (tensor<16xi8>) -> !x
      %step = vmesh.mul %sums, %scale : !x
      %y = vmesh.add %x, %step : !x
      return %y, %sums : !x, !x
    })");
}

TEST(Interrupt, LeavesNoUnfinishedScatterInADonatedArgument) {
  expectOldOrNew(R"(
    !x = tensor<5xf64>
    !i = tensor<4200000xi8>
    !u = tensor<4200000xf64>
    func.func @main(%x: !x {vmesh.donate}, %i: !i) -> !x {
      %ones = vmesh.full 1.0 : !u
      %y = vmesh.index_add %x, %i, %ones dim = 0 : (!x, !i, !u) -> !x
      return %y : !x
    })");
}

TEST(Interrupt, LeavesNothingOfAnUnfinishedCollectiveInADonatedArgument) {
  expectOldOrNew(kAfterACollective);
  if (rt::createCudaWorld(MeshShape(), {.platform = emu::getPlatform()}))
    expectOldOrNew(kAfterACollective, /*isEmulated=*/true);
}

} // namespace vmesh::test
