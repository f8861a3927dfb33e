//===- Targets.h - What the fuzzer tries its inputs on --------------------===//
//
// Each returns false for an input that is not worth keeping, and aborts if it finds a fault.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/Twine.h"

namespace vmesh::fuzz {

/// A .npy, .npz or safetensors file, or the stored type of a compiled function.
bool tryFile(llvm::StringRef bytes);
/// Text that parses must print as text, and as bytecode, that give the same module.
bool tryParser(llvm::StringRef text);
/// On a module that verifies, each pass must leave one that does, or fail with an error.
bool tryPasses(llvm::StringRef text);

[[noreturn]] void reportFault(const llvm::Twine &what);

} // namespace vmesh::fuzz
