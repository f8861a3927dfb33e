//===- SourceLocation.h - A location as the text that users see -----------===//

#pragma once

#include "mlir/IR/Location.h"

#include <string>

namespace vmesh {

/// `model.mlir:12:5`
inline std::string describeLocation(mlir::Location loc) {
  auto line = loc->findInstanceOf<mlir::FileLineColLoc>();
  if (!line)
    return "<unknown>";
  return line.getFilename().str() + ":" + std::to_string(line.getLine()) + ":" +
         std::to_string(line.getColumn());
}

} // namespace vmesh
