//===- PropertyTest.cpp - The promises, on programs that are drawn --------===//
//
// P1. The result is that of a loop over the examples on one device.
// P2. If only the batch is sharded, there is no communication.
// P3. No rank builds a whole tensor that it needs only a shard of.
// P4. Random values are the same bits on any mesh.
//
//===----------------------------------------------------------------------===//

#include "ProgramBuilder.h"
#include "Settings.h"
#include "vmesh/Interfaces/OpInterfaces.h"

#include "mlir/IR/MLIRContext.h"
#include "mlir/IR/OperationSupport.h"

#include <gtest/gtest.h>

#include <map>

namespace vmesh::test {

static Status checkBatchStaysSplit(const DrawnProgram &drawn, const Outcome &outcome) {
  if (outcome.numCollectives > 0)
    return Error{text("P2: only the batch is split, and there are ", outcome.numCollectives,
                      " collectives")};
  for (auto [i, result] : llvm::enumerate(outcome.type.results))
    for (auto [axis, placement] : llvm::enumerate(result.geometry.getPlacements()))
      if (drawn.batchAxes & axisBit(axis) && drawn.mesh[axis] > 1 && !placement.isShard())
        return Error{text("P3: result ", i, " is not split by axis ", axis, ", as its batch is")};
  return {};
}

static Status checkRandomBits(const DrawnProgram &drawn, const Outcome &outcome, uint64_t seed) {
  Outcome alone = runAgainstReference(drawn.onMesh(Shape(drawn.mesh.size(), 1)), seed);
  if (!alone.failure.empty())
    return Error{"on one rank, " + alone.failure};
  for (auto [i, result, a, b] : llvm::enumerate(drawn.results, outcome.results, alone.results))
    if (result.isRandom && !std::equal(a.data(), a.data() + a.getType().getByteSize(), b.data()))
      return Error{text("P4: result ", i, " has other bits on one rank")};
  return {};
}

static Status checkPromises(const DrawnProgram &drawn, uint64_t seed, const char *kernels) {
  Outcome outcome = runAgainstReference(drawn.onMesh(drawn.mesh), seed, kernels);
  if (!outcome.failure.empty())
    return Error{outcome.failure};
  if (drawn.batchAxes)
    if (Status status = checkBatchStaysSplit(drawn, outcome); !status)
      return status;
  if (!drawn.needsItsMesh &&
      llvm::any_of(drawn.results, [](const Tensor &result) { return result.isRandom; }))
    return checkRandomBits(drawn, outcome, seed);
  return {};
}

/// The failure and the text of the smallest program found that fails in the same way.
static std::string shrink(uint64_t seed, const std::string &only, const char *kernels) {
  Choices choices(seed);
  constexpr size_t kMaxTrials = 250;
  auto getKind = [](llvm::StringRef failure) { return failure.split(':').first.str(); };
  std::map<std::string, std::string> failureOf;
  std::string kind, smallest;
  auto stillFails = [&](Choices &candidate) {
    DrawnProgram drawn = ProgramBuilder::drawProgram(candidate, only);
    std::string module = drawn.onMesh(drawn.mesh).text;
    if (!failureOf.contains(module)) {
      if (failureOf.size() == kMaxTrials || (!smallest.empty() && module.size() > smallest.size()))
        return false;
      Status status = checkPromises(drawn, seed, kernels);
      failureOf[module] = status ? "" : status.getError().message;
    }
    if (smallest.empty())
      kind = getKind(failureOf[module]);
    if (getKind(failureOf[module]) != kind)
      return false;
    if (smallest.empty() || module.size() <= smallest.size())
      smallest = module;
    return true;
  };
  stillFails(choices);
  choices.shrink(stillFails);
  return failureOf[smallest] + "\n\n" + smallest;
}

TEST(Property, DrawnProgramsKeepThePromises) {
  constexpr int kMaxFailures = 3;
  const Settings &settings = getSettings();
  int numFailures = 0;
  std::map<std::string, int64_t> timesDrawn;
  for (uint64_t seed = settings.seed; seed < settings.seed + settings.programs; ++seed) {
    Choices choices(seed);
    DrawnProgram drawn = ProgramBuilder::drawProgram(choices);
    for (const OpDrawer &op : getOpTable())
      timesDrawn[op.name] += llvm::StringRef(drawn.program.text).count(op.name + " ");
    // Most drawn tensors are too small for a kernel to be chosen.
    const char *kernels = seed % 2 ? "always" : "auto";
    if (checkPromises(drawn, seed, kernels))
      continue;
    ADD_FAILURE() << "with --seed=" << seed << " --programs=1\n" << shrink(seed, "", kernels);
    if (++numFailures == kMaxFailures)
      break;
  }
  if (settings.isLongRun)
    for (const auto &[op, count] : timesDrawn)
      std::cout << count << "\t" << op << "\n";
}

static std::vector<std::string> listStructuredOps() {
  getContext().getOrLoadDialect("vmesh");
  std::vector<std::string> names = {"vmesh.contract"};
  for (mlir::RegisteredOperationName op : getContext().getRegisteredOperations())
    if (op.hasInterface<StructuredOpInterface>())
      names.push_back(op.getStringRef().str());
  return names;
}

using StructuredOp = testing::TestWithParam<std::string>;

TEST_P(StructuredOp, KernelAndDecompositionAgreeWithTheReference) {
  const Settings &settings = getSettings();
  uint64_t count = settings.isLongRun ? settings.programs : 8;
  for (uint64_t seed = settings.seed; seed < settings.seed + count; ++seed) {
    Choices choices(seed);
    DrawnProgram drawn = ProgramBuilder::drawProgram(choices, GetParam());
    for (const char *kernels : {"always", "never"})
      ASSERT_TRUE(checkPromises(drawn, seed, kernels))
          << "kernels=" << kernels << ", with --seed=" << seed << " --programs=1\n"
          << shrink(seed, GetParam(), kernels);
  }
}

INSTANTIATE_TEST_SUITE_P(Property, StructuredOp, testing::ValuesIn(listStructuredOps()),
                         [](const auto &info) {
                           return info.param.substr(info.param.find('.') + 1);
                         });

TEST(Property, EveryOpCanBeDrawn) {
  // These come with other ops, or only the compiler writes them.
  std::set<std::string> known = {"vmesh.mesh",      "vmesh.yield",       "vmesh.key",
                                 "vmesh.constrain", "vmesh.keep_batch",  "vmesh.batch_loop",
                                 "vmesh.to_local",  "vmesh.from_local",  "comm.recv",
                                 "vmesh.in_chunks", "vmesh.factored_sum"};
  for (const OpDrawer &op : getOpTable())
    known.insert(op.name);
  // In MLIR 22, getRegisteredOperationsByDialect finds nothing for the last dialect.
  ASSERT_TRUE(getContext().getOrLoadDialect("comm"));
  std::set<std::string> registered;
  for (mlir::RegisteredOperationName op : getContext().getRegisteredOperations())
    if (op.getDialectNamespace() == "vmesh" || op.getDialectNamespace() == "comm")
      registered.insert(op.getStringRef().str());
  for (const std::string &name : registered)
    EXPECT_TRUE(known.contains(name)) << "nothing draws " << name << "; see DrawOps.h";
  for (const std::string &name : known)
    EXPECT_TRUE(registered.contains(name) || name == "func.call") << "there is no op " << name;
}

TEST(Property, ShrinkingFindsTheLeastCause) {
  auto drawList = [](Choices &choices) {
    std::vector<int64_t> list;
    choices.repeat(20, 20, [&] { list.push_back(choices.below(100)); });
    return list;
  };
  Choices choices(1);
  std::vector<int64_t> least = drawList(choices);
  choices.shrink([&](Choices &candidate) {
    std::vector<int64_t> list = drawList(candidate);
    bool fails = llvm::any_of(list, [](int64_t number) { return number > 0; });
    if (fails)
      least = list;
    return fails;
  });
  EXPECT_EQ(least, std::vector<int64_t>{1});
}

TEST(Property, FactoriesMakeOnlyTheirShard) {
  Placement rows = Placement::shard(0), columns = Placement::shard(1);
  ArrayType matrix{ElementType::F32, {100, 101}}, vector{ElementType::F32, {10100}};
  std::string x = spellType(matrix, std::array{rows, columns});
  std::string y = spellType(vector, std::array{rows, rows});
  // A mark leaves the placement to the user of the value, which is the harder case.
  auto check = [&](const std::string &factory, const ArrayType &type, const std::string &sharded) {
    std::string module =
        text(spellMesh({4, 4}), "func.func @main(%x: ", sharded, ") -> ", spellType(type), " {\n",
             "  %key = vmesh.key stream = 0\n", "  %made = ", factory,
             " {implicit_replication} : ", spellType(type), "\n  %sum = vmesh.add %x, %made : (",
             sharded, ", ", spellType(type), ") -> ", spellType(type),
             "\n  return %sum : ", spellType(type), "\n}\n");
    Outcome outcome = runAgainstReference({module, {Interval()}, {1e-4}}, getSettings().seed);
    ASSERT_EQ(outcome.failure, "") << module;
    EXPECT_EQ(outcome.numCollectives, 0U) << module;
    EXPECT_LT(outcome.type.getBytesPerRank(), type.getByteSize() / 2) << module;
  };
  check("vmesh.arange start = 1.0", vector, y);
  for (const char *factory : {"vmesh.full 2.0", "vmesh.eye", "vmesh.uniform %key",
                              "vmesh.trunc_normal %key", "vmesh.kaiming_normal %key"})
    check(factory, matrix, x);
}

} // namespace vmesh::test
