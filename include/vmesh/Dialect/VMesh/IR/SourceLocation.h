//===- SourceLocation.h - A location as the text that users see -----------===//

#pragma once

#include "mlir/IR/Operation.h"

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

/// What is known of an op, and may be lost with no harm to a result. It travels in the location, so
/// that ops which differ only in a note are still the same.
namespace note {
/// How often a loop runs.
constexpr llvm::StringLiteral kTurns = "vmesh.turns";
/// The type of the tensor that a buffer is made for.
constexpr llvm::StringLiteral kTensor = "vmesh.tensor";
/// The name of a comm op, and why it is there.
constexpr llvm::StringLiteral kKind = "vmesh.kind", kReason = "vmesh.reason";
/// The arithmetic of a GPU's kernel.
constexpr llvm::StringLiteral kFlops = "vmesh.flops";
/// The kernel computes again what was dropped to save memory.
constexpr llvm::StringLiteral kAgain = "vmesh.again";
/// No other rank computes the same values, so nothing depends on their last bits.
constexpr llvm::StringLiteral kAlone = "vmesh.alone";

inline void add(mlir::Operation *op, llvm::StringRef name, mlir::Attribute value) {
  mlir::MLIRContext *context = op->getContext();
  auto entry = mlir::DictionaryAttr::get(context, mlir::NamedAttribute(name, value));
  op->setLoc(mlir::FusedLoc::get(context, {op->getLoc()}, entry));
}

/// The latest of that name, or null.
template <typename Attr>
Attr find(mlir::Operation *op, llvm::StringRef name) {
  Attr found;
  op->getLoc()->walk([&](mlir::Location loc) {
    if (auto fused = llvm::dyn_cast<mlir::FusedLocWith<mlir::DictionaryAttr>>(loc))
      found = fused.getMetadata().getAs<Attr>(name);
    return found ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  });
  return found;
}
} // namespace note

} // namespace vmesh
