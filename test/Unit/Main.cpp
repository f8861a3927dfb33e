//===- Main.cpp - GoogleTest's flags, and those of the seeded tests -------===//
//
//   vmesh-unittests --gtest_filter='Property.*' --programs=10000 --seed=1
//   vmesh-unittests --gtest_filter='Placement*' --exhaustive
//   vmesh-unittests --gtest_filter='Property.*' --target=cuda-emulated
//
//===----------------------------------------------------------------------===//

#include "Export.h"
#include "Settings.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"

#include <gtest/gtest.h>

namespace cl = llvm::cl;

static vmesh::test::Settings settings;

vmesh::test::Settings &vmesh::test::getSettings() { return settings; }

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  testing::InitGoogleTest(&argc, argv);

  cl::OptionCategory category("vmesh-unittests options");
  cl::opt<uint64_t> seed("seed", cl::cat(category),
                         cl::desc("Program i of the property test is drawn from seed + i"));
  cl::opt<uint64_t> programs("programs", cl::init(40), cl::cat(category),
                             cl::desc("Draw this many programs, and count the ops in them"));
  cl::opt<std::string> kit("export", cl::value_desc("folder"), cl::cat(category),
                           cl::desc("Run no test, and write the programs for the GPU kit"));
  cl::opt<bool> exhaustive("exhaustive", cl::cat(category),
                           cl::desc("Try every combination of placements, and not a sample"));
  cl::opt<std::string> cpu("cpu", cl::init("native"), cl::cat(category),
                           cl::desc("LLVM's name for the CPU to generate code for"));
  enum Target { Cpu, CudaEmulated };
  cl::opt<Target> target("target", cl::cat(category), cl::desc("Where compiled programs run"),
                         cl::values(clEnumValN(Cpu, "cpu", "On the CPU (the default)"),
                                    clEnumValN(CudaEmulated, "cuda-emulated", "On emulated GPUs")));
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv);
  if (!kit.empty()) {
    vmesh::Status status = vmesh::test::exportPrograms(kit, seed, programs, exhaustive);
    llvm::errs() << (status ? "" : "error: " + status.getError().message + "\n");
    return status ? EXIT_SUCCESS : EXIT_FAILURE;
  }

  settings = {seed,       programs, programs.getNumOccurrences() > 0,
              exhaustive, cpu,      target == CudaEmulated};
  return RUN_ALL_TESTS();
}
