//===- PlacementTest.cpp - Examples and redistributes, in every placement -===//

#include "Choices.h"
#include "Harness.h"
#include "ModuleText.h"
#include "Settings.h"
#include "vmesh/Dialect/VMesh/IR/MeshOps.h"
#include "vmesh/ExecutionEngine/Executable.h"

#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

namespace vmesh::test {
namespace {

using PlacementList = std::vector<Placement>;

/// A program of examples/, in which each value with a sharded type can be placed anew.
class Example {
public:
  explicit Example(const std::string &name)
      : module(
            parseSourceFile<ModuleOp>(text(VMESH_EXAMPLES_DIR, "/", name, ".mlir"), &getContext())),
        main(module->lookupSymbol<func::FuncOp>("main")) {
    llvm::append_range(slots, main.getArguments());
    main.walk([&](Operation *op) { llvm::append_range(slots, op->getResults()); });
    std::erase_if(slots, [](Value value) { return !isa<ShardedTensorType>(value.getType()); });

    // Indices should reach every shard of what they index.
    int64_t indexLimit = name == "embedding" ? 100 : name == "index_add" ? 9 : 7;
    for (Type type : main.getArgumentTypes())
      program.arguments.push_back(isFloat(toArrayType(type).element) ? Interval{-64, 64, 1.0 / 64}
                                                                     : Interval{0, indexLimit - 1});
    bool isExact = name == "embedding" || name == "index_add";
    program.tolerances.assign(main.getNumResults(), isExact ? 0 : 1e-4);
  }

  /// What one axis can do with each value.
  std::vector<PlacementList> listOptions() const {
    std::vector<PlacementList> options;
    options.reserve(slots.size());
    for (Value slot : slots)
      options.push_back(listPlacements(toArrayType(slot.getType())));
    return options;
  }

  /// `byAxis` holds, for each axis, a placement for each value.
  testing::AssertionResult run(const Shape &sizes, const std::vector<PlacementList> &byAxis) {
    MeshOp mesh = *module->getOps<MeshOp>().begin();
    mesh.setAxisSizes(sizes);
    mesh.setAxisNamesAttr(
        OpBuilder(mesh).getStrArrayAttr(ArrayRef<StringRef>{"a", "b"}.take_front(sizes.size())));
    for (auto [index, slot] : llvm::enumerate(slots)) {
      PlacementList placements;
      for (const PlacementList &onAxis : byAxis)
        placements.push_back(onAxis[index]);
      slot.setType(
          ShardedTensorType::get(slot.getType(), FlatSymbolRefAttr::get(mesh), placements));
    }
    main.setType(FunctionType::get(&getContext(), main.front().getArgumentTypes(),
                                   main.front().getTerminator()->getOperandTypes()));
    program.text = text(*module);
    Outcome outcome = runAgainstReference(program, getSettings().seed);
    if (outcome.failure.empty())
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << outcome.failure << "\n" << program.text;
  }

private:
  OwningOpRef<ModuleOp> module;
  func::FuncOp main;
  std::vector<Value> slots;
  Program program;
};

class PlacementOfExample : public testing::TestWithParam<std::string> {};

} // namespace

/// The shapes in a local_map depend on the mesh, which these tests change.
static bool hasLocalMap(const std::filesystem::path &path) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);)
    if (StringRef(line).contains("vmesh.local_map"))
      return true;
  return false;
}

static std::vector<std::string> listExamples() {
  std::vector<std::string> names;
  for (const auto &file : std::filesystem::directory_iterator(VMESH_EXAMPLES_DIR))
    if (file.path().extension() == ".mlir" && !hasLocalMap(file.path()))
      names.push_back(file.path().stem());
  llvm::sort(names);
  return names;
}

/// As few combinations as have every item of every list in one of them.
static std::vector<PlacementList> drawCover(Choices &choose,
                                            const std::vector<PlacementList> &lists) {
  size_t count = 0;
  for (const PlacementList &list : lists)
    count = std::max(count, list.size());
  std::vector<PlacementList> cover(count);
  for (const PlacementList &list : lists)
    for (auto [combination, item] : llvm::zip(cover, choose.permutation(count)))
      combination.push_back(list[item % list.size()]);
  return cover;
}

TEST_P(PlacementOfExample, OneAxis) {
  Example example(GetParam());
  Choices choose(getSettings().seed);
  std::vector<PlacementList> options = example.listOptions();
  double combinations = 1;
  for (const PlacementList &list : options)
    combinations *= list.size();
  std::vector<PlacementList> cases = combinations <= 64 || getSettings().isExhaustive
                                         ? listProduct(options)
                                         : drawCover(choose, options);
  for (const PlacementList &placements : cases) {
    // Most examples have a batch of 6, which 4 ranks hold as 2, 2, 2 and 0, and a dim that 4 does
    // not divide.
    bool isSplit = llvm::any_of(placements, [](Placement each) { return each.isShard(); });
    ASSERT_TRUE(example.run({isSplit ? 4 : choose.between(2, 3)}, {placements}));
  }
}

TEST_P(PlacementOfExample, TwoAxes) {
  Example example(GetParam());
  Choices choose(getSettings().seed);
  auto drawAxis = [&] {
    PlacementList placements;
    for (const PlacementList &options : example.listOptions()) {
      auto numShards = llvm::count_if(options, [](Placement each) { return each.isShard(); });
      placements.push_back(choose.chance(50) ? options[choose.between(0, numShards)]
                                             : choose.oneOf(options));
    }
    return placements;
  };
  for (int round = getSettings().isExhaustive ? 50 : 2; round > 0; --round)
    for (const Shape &mesh : {Shape{2, 2}, Shape{4, 3}})
      ASSERT_TRUE(example.run(mesh, {drawAxis(), drawAxis()}));
}

INSTANTIATE_TEST_SUITE_P(, PlacementOfExample, testing::ValuesIn(listExamples()),
                         [](const auto &example) { return example.param; });

/// Redistributes between all pairs of placements that are made of `options`, or, unless the run is
/// exhaustive, between `sample` of them.
static void checkRedistributions(const Shape &mesh, const ArrayType &type,
                                 const PlacementList &options, size_t sample) {
  constexpr size_t kPairsPerModule = 32;
  std::vector<PlacementList> all = listProduct(std::vector(mesh.size(), options));
  Shape pairs = Choices(getSettings().seed).permutation(all.size() * all.size());
  if (!getSettings().isExhaustive)
    pairs.resize(std::min(pairs.size(), sample));

  for (ArrayRef<int64_t> left = pairs; !left.empty();) {
    std::vector<std::string> arguments, results, types;
    std::string body;
    for (auto [i, pair] : llvm::enumerate(left.take_front(kPairsPerModule))) {
      std::string from = spellType(type, all[pair / all.size()]);
      types.push_back(spellType(type, all[pair % all.size()]));
      arguments.push_back(text("%x", i, ": ", from));
      results.push_back(text("%y", i));
      body += text("  %y", i, " = vmesh.redistribute %x", i, " : (", from, ") -> ", types[i], "\n");
    }
    left = left.drop_front(results.size());
    Program program{
        text(spellMesh(mesh), "func.func @main(", commas(arguments), ") -> (", commas(types),
             ") {\n", body, "  return ", commas(results), " : ", commas(types), "\n}\n"),
        std::vector(results.size(), Interval{-99, 99}), std::vector(results.size(), 0.0)};
    ASSERT_EQ(runAgainstReference(program, getSettings().seed).failure, "") << program.text;
  }
}

// Over 4 ranks, dim 0 has an empty shard and dim 1 an uneven one. 2 ranks split dim 1 evenly.
TEST(PlacementChange, OneAxis) {
  ArrayType type{ElementType::F32, {5, 10}};
  checkRedistributions({4}, type, listPlacements(type), 64);
}

TEST(PlacementChange, TwoAxes) {
  ArrayType type{ElementType::F32, {5, 10}};
  checkRedistributions({2, 3}, type, listPlacements(type), 96);
}

TEST(PlacementChange, ThreeAxes) {
  checkRedistributions({2, 2, 2}, {ElementType::I32, {5, 10}},
                       {Placement::replicate(), Placement::shard(0), Placement::shard(1),
                        Placement::partial(Combiner::Sum), Placement::partial(Combiner::Max)},
                       64);
}

} // namespace vmesh::test
