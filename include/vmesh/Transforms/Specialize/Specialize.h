//===- Specialize.h - Give every `?` its size -----------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

/// Gives the arguments of `function` these shapes, and every other `?` in it the size that follows.
/// Without any shapes, the arguments keep theirs. Calls are inlined, unless the module has no `?`.
LogicalResult specialize(func::FuncOp function, ArrayRef<Shape> argumentShapes = {});

/// Each is written as 4x8, or as `scalar`.
FailureOr<std::vector<Shape>> parseShapes(ArrayRef<std::string> texts, Location loc);

} // namespace vmesh
