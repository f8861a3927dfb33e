//===- Mutator.h - Edits that often leave a module valid ------------------===//

#pragma once

#include "llvm/ADT/StringRef.h"

namespace vmesh::fuzz {

std::string mutateModule(llvm::StringRef text, unsigned seed);

} // namespace vmesh::fuzz
