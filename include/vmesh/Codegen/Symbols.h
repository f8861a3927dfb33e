//===- Symbols.h - The names in a compiled module -------------------------===//
//
// The user's names get a prefix, so that a function called `main` or `erf` is no trouble.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "llvm/ADT/StringRef.h"

namespace vmesh {

/// An rt::EntryFn.
constexpr llvm::StringLiteral kEntryPrefix = "vmesh_entry_";
/// A vmesh_custom_call that the loader must supply.
constexpr llvm::StringLiteral kCustomCallPrefix = "vmesh_custom_";
/// The gpu.module of a module that is compiled for CUDA, and the constant that holds its image.
constexpr llvm::StringLiteral kKernelsName = "vmesh_kernels", kImageName = "vmesh_image";

} // namespace vmesh
