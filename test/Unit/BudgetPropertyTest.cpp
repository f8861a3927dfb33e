//===- BudgetPropertyTest.cpp - Drawn programs under drawn budgets --------===//

#include "ProgramBuilder.h"
#include "Settings.h"

#include <gtest/gtest.h>

namespace vmesh::test {

/// With no latency, even these small programs are searched beyond their hints.
static const std::string kQuickLinks = "latency=0";

TEST(Property, TheWideSearchKeepsThePromises) {
  const Settings &settings = getSettings();
  for (uint64_t seed = settings.seed; seed < settings.seed + settings.programs / 2; ++seed) {
    Choices choices(seed);
    DrawnProgram drawn = ProgramBuilder::drawProgram(choices);
    Program program = drawn.onMesh(drawn.mesh);
    Outcome outcome = runAgainstReference(program, seed, "auto", "", kQuickLinks);
    ASSERT_EQ(outcome.failure, "") << "with --seed=" << seed << "\n" << program.text;
    ASSERT_TRUE(!drawn.batchAxes || outcome.numCollectives == 0) << program.text;
  }
}

TEST(Property, ABudgetIsKeptOrRefusedWithOneThatIs) {
  const Settings &settings = getSettings();
  uint64_t count = settings.programs / 3, numTight = 0;
  for (uint64_t seed = settings.seed; seed < settings.seed + count; ++seed) {
    Choices choices(seed);
    DrawnProgram drawn = ProgramBuilder::drawProgram(choices);
    Program program = drawn.onMesh(drawn.mesh);
    SCOPED_TRACE(text("with --seed=", seed, "\n", program.text));
    std::string hardware = seed % 2 ? kQuickLinks : "";
    auto run = [&](const std::string &memory) {
      return runAgainstReference(program, seed, "auto", memory, hardware);
    };

    std::string refusal = run("1").failure;
    llvm::StringRef figure = llvm::StringRef(refusal).split("the least that would fit is ").second;
    int64_t least = 0;
    if (refusal.empty())
      continue;
    ASSERT_FALSE(figure.consumeInteger(10, least)) << refusal;
    auto plain = static_cast<int64_t>(run("").type.getBytesPerRank());
    ASSERT_LE(least, plain);
    numTight += least < plain;
    int64_t budget = least + (seed % 3 ? 0 : choices.below(plain - least + 1));
    Outcome outcome = run(std::to_string(budget));
    ASSERT_EQ(outcome.failure, "") << "under " << budget;
    ASSERT_LE(outcome.type.getBytesPerRank(), budget);
    ASSERT_TRUE(!drawn.batchAxes || outcome.numCollectives == 0);
  }
  EXPECT_GE(numTight, count / 8) << "too few of the budgets asked for anything";
}

} // namespace vmesh::test
