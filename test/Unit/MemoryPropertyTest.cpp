//===- MemoryPropertyTest.cpp - P3: no rank holds a tensor that it needs only a shard of ===//

#include "Choices.h"
#include "Harness.h"
#include "ModuleText.h"
#include "Settings.h"
#include "vmesh/ExecutionEngine/Executable.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

namespace vmesh::test {

/// Each makes a %y from %x, both of the type !t. The placeholders are the step's number, and a dim.
static const std::vector<const char *> kSteps = {
    "%y{0} = vmesh.reverse %x dim = {1} : (!t) -> !t",
    "%y{0} = vmesh.scan sum %x dim = {1} : (!t) -> !t",
    "%y{0} = vmesh.softmax %x dim = {1} : !t",
    "%y{0}, %m{0}, %s{0} = vmesh.normalize %x dims = [{1}] : (!t) -> (!t, !line, !line)",
    "%y{0} = vmesh.broadcast %x dims = [1, 0] : (!t) -> !t",
    "%f{0} = vmesh.reshape %x : (!t) -> !flat\n"
    "%g{0} = vmesh.reverse %f{0} dim = 0 : (!flat) -> !flat\n"
    "%y{0} = vmesh.reshape %g{0} : (!flat) -> !t",
    "%p{0} = vmesh.pad %x dim = 0 low = 3 : (!t) -> !longer\n"
    "%y{0} = vmesh.slice %p{0} dim = 0 : (!longer) -> !t",
    "%k{0} = vmesh.key stream = {0}\n"
    "%n{0} = vmesh.normal %k{0} {{implicit_replication} : !t\n"
    "%y{0} = vmesh.add %x, %n{0} : !t",
    "%i{0} = vmesh.arange {{implicit_replication} : tensor<4xi64>\n"
    "%r{0} = vmesh.embedding %x, %i{0} : (!t, tensor<4xi64>) -> !rows\n"
    "%y{0} = vmesh.scatter sum %r{0} into %x[%i{0}] table_dims = [none, 1] index_dims = [0]\n"
    "    : (!rows, !t, tensor<4xi64>) -> !t",
    "%e{0}, %i{0} = vmesh.extremum max %x dim = {1} : (!t) -> (!line, !indices)\n"
    "%y{0} = vmesh.sub %x, %e{0} : (!t, !line) -> !t",
};

/// A chain of ops on a matrix whose ends are split at least 64 ways.
static std::string drawChain(Choices &choose, int64_t size) {
  std::vector<Shape> meshes = {{64}, {8, 8}, {4, 16}, {24, 3}, {2, 4, 8}, {2, 64}, {3, 8, 9}};
  Shape mesh = choose.oneOf(meshes);
  ArrayType type{ElementType::F32, {size, size}};
  auto drawPlaced = [&] {
    std::vector<Placement> placements;
    int64_t shards = countElements(mesh);
    for (int64_t axis : mesh) {
      bool isIdle = shards / axis >= 64 && choose.chance(50);
      shards /= isIdle ? axis : 1;
      placements.push_back(isIdle ? Placement::replicate() : Placement::shard(choose.below(2)));
    }
    return spellType(type, placements);
  };
  std::string first = drawPlaced(), last = drawPlaced(), body, x = "%first";
  body = text("%first = vmesh.broadcast %argument dims = [0, 1] : (", first, ") -> !t\n");
  int number = 0;
  choose.repeat(0, 3, [&] {
    const char *step = choose.oneOf(kSteps);
    std::string lines = llvm::formatv(/*Validate=*/false, step, ++number, choose.below(2));
    for (size_t at = 0; (at = lines.find("%x", at)) != std::string::npos;)
      lines.replace(at, 2, x);
    body += lines + "\n";
    x = text("%y", number);
  });
  auto alias = [](const char *name, const Shape &shape, ElementType element = ElementType::F32) {
    return text("!", name, " = ", spellType({element, shape}), "\n");
  };
  return text(alias("t", type.shape), alias("line", {size}), alias("flat", {size * size}),
              alias("longer", {size + 3, size}), alias("rows", {4, size}),
              alias("indices", {size}, ElementType::I64), spellMesh(mesh),
              "func.func @main(%argument: ", first, ") -> ", last, " {\n", body,
              "%result = vmesh.redistribute ", x, " : (!t) -> ", last, "\nreturn %result : ", last,
              "\n}\n");
}

TEST(Property, NoRankHoldsAWholeTensor) {
  const Settings &settings = getSettings();
  for (uint64_t seed = settings.seed; seed < settings.seed + settings.programs; ++seed) {
    Choices choices(seed);
    int64_t size = choices.oneOf({4608, 4099, 5000});
    std::string program = drawChain(choices, size);
    auto module = parseSourceString<ModuleOp>(program, &getContext());
    ASSERT_TRUE(module) << program;
    auto compiled = Executable::compile(*module, "main", {});
    ASSERT_TRUE(succeeded(compiled)) << program;
    // That is room for 16 shards.
    ASSERT_LT((*compiled)->getExplanation()->type.getBytesPerRank(), size * size * 4 / 4)
        << "with --seed=" << seed << " --programs=1\n"
        << program;
  }
}

} // namespace vmesh::test
