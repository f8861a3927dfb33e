//===- Main.cpp - The functions that libFuzzer calls ----------------------===//
//
//   vmesh-fuzz --target=files|parser|passes [libFuzzer's flags] FOLDER or FILE...
//
//===----------------------------------------------------------------------===//

#include "Mutator.h"
#include "Targets.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/raw_ostream.h"

using namespace vmesh::fuzz;

static bool (*target)(llvm::StringRef) = nullptr;

void vmesh::fuzz::reportFault(const llvm::Twine &what) {
  llvm::errs() << "FAULT: " << what << "\n";
  std::abort();
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  for (llvm::StringRef word : llvm::ArrayRef(*argv, *argc))
    target = llvm::StringSwitch<decltype(target)>(word)
                 .Case("--target=files", tryFile)
                 .Case("--target=parser", tryParser)
                 .Case("--target=passes", tryPasses)
                 .Default(target);
  if (!target) {
    llvm::errs() << "error: pass --target=files, --target=parser or --target=passes\n";
    std::exit(EXIT_FAILURE);
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return target({reinterpret_cast<const char *>(data), size}) ? 0 : -1;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  if (target == tryFile || (target == tryParser && seed % 4 == 0))
    return LLVMFuzzerMutate(data, size, room);
  std::string text = mutateModule({reinterpret_cast<const char *>(data), size}, seed);
  return text.copy(reinterpret_cast<char *>(data), room);
}
}
// NOLINTEND(readability-identifier-naming)
