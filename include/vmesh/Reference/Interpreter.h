//===- Interpreter.h - Runs a source module, as plainly as possible -------===//
//
// The oracle that the compiler is tested against. It runs on global arrays and ignores placements,
// a vmap is a loop over the examples, and a composite op is computed from its definition. It uses
// no signature, decomposition or scalar rule of the compiler, so the two do not share mistakes.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Base/Array.h"
#include "vmesh/Base/custom_call.h"
#include "vmesh/Interfaces/MLIR.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <functional>
#include <vector>

namespace vmesh::reference {

struct Options {
  /// What `vmesh.key` makes its keys from.
  uint64_t seed = 0;
  /// Finds the C symbol of a custom_call whose callee has no body. Gives null if there is none.
  std::function<vmesh_custom_call(StringRef)> lookupSymbol;
};

/// Runs `entry`. The module must have passed the verifier and the static checks, and `arguments`
/// must have the types of the function's. A failure has been reported as a diagnostic.
FailureOr<std::vector<Array>> run(func::FuncOp entry, ArrayRef<Array> arguments,
                                  const Options &options);

} // namespace vmesh::reference
