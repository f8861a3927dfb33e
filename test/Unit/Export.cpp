//===- Export.cpp - Drawn programs as cases of the GPU kit ----------------===//

#include "Export.h"

#include "ProgramBuilder.h"

#include <filesystem>
#include <fstream>

namespace vmesh::test {

namespace fs = std::filesystem;

static bool writeFile(const fs::path &path, std::string_view contents) {
  return static_cast<bool>(std::ofstream(path, std::ios::binary) << contents << std::flush);
}

static bool writeArrays(const fs::path &folder, const char *stem,
                        const std::vector<Array> &arrays) {
  return llvm::all_of(llvm::enumerate(arrays), [&](auto entry) {
    const Array &array = entry.value();
    return writeFile(folder / text(stem, entry.index(), ".bin"),
                     {reinterpret_cast<const char *>(array.data()),
                      static_cast<size_t>(array.getType().getByteSize())});
  });
}

static Status exportProgram(const fs::path &folder, const Program &program, uint64_t seed) {
  Result<Expectation> expected = runReference(program, seed);
  if (!expected)
    return Error{text("with --seed=", seed, ", ", expected.getError().message)};
  std::string lines = text("seed ", seed, "\n");
  for (auto [result, tolerance] : llvm::zip_equal(expected->results, program.tolerances)) {
    ElementType part = result.getType().element;
    lines += text("result ", isFloat(part) ? getName(part) : "bits", " ", tolerance, " 0\n");
  }
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  if (!writeFile(folder / "p.mlir", program.text) || !writeFile(folder / "case.txt", lines) ||
      !writeArrays(folder, "argument", expected->arguments) ||
      !writeArrays(folder, "result", expected->results))
    return Error{text("cannot write in ", folder.string())};
  return {};
}

Status exportPrograms(const std::string &folder, uint64_t firstSeed, uint64_t count, bool everyOp) {
  constexpr uint64_t kMostExtraDraws = 5000;
  std::set<std::string> missing;
  if (everyOp)
    for (const OpDrawer &op : getOpTable())
      missing.insert(op.name);
  for (uint64_t number = 0; number < count || !missing.empty(); ++number) {
    if (number == count + kMostExtraDraws)
      return Error{text("no program has ", *missing.begin())};
    uint64_t seed = firstSeed + number;
    Choices choices(seed);
    DrawnProgram drawn = ProgramBuilder::drawProgram(choices);
    size_t newOps = std::erase_if(missing, [&](const std::string &op) {
      return llvm::StringRef(drawn.program.text).contains(op + " ");
    });
    if (number >= count && newOps == 0)
      continue;
    Status status =
        exportProgram(fs::path(folder) / text("drawn-", seed), drawn.onMesh(drawn.mesh), seed);
    if (!status)
      return status;
  }
  return {};
}

} // namespace vmesh::test
