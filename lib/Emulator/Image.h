//===- Image.h - A module of kernels, compiled for the host on demand -----===//

#pragma once

#include "Fault.h"
#include "Kernel.h"

#include "llvm/ADT/StringMap.h"

#include <memory>

namespace vmesh::emu {

/// Not thread-safe, and nor are two images from each other.
class Image {
public:
  /// `data` is LLVM IR for nvptx64: wrapped bitcode, or text that ends in a zero byte. Recent
  /// images are kept, so the ranks of a mesh compile each kernel once between them.
  static Fault load(const void *data, std::shared_ptr<Image> &image);
  ~Image();

  /// Null if there is no such kernel.
  Kernel *findKernel(llvm::StringRef name);
  /// Does nothing the second time.
  Fault compile(Kernel &kernel);

private:
  struct State;
  Image();
  std::unique_ptr<State> state;
  llvm::StringMap<Kernel> kernels;
};

} // namespace vmesh::emu
