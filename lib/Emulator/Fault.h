//===- Fault.h - A library's code for a failure, and its cause ------------===//

#pragma once

#include "llvm/Support/FormatVariadic.h"

#include <cuda.h>

#include <string>

namespace vmesh::emu {

/// True if something went wrong, like `llvm::Error`. `return {};` is success.
template <typename Code>
struct [[nodiscard]] Failure {
  Code code{};
  std::string message;

  explicit operator bool() const { return code != Code{}; }
};

using Fault = Failure<CUresult>;

template <typename Code, typename... Values>
Failure<Code> fail(Code code, const char *format, const Values &...values) {
  return {code, llvm::formatv(format, values...).str()};
}

} // namespace vmesh::emu

/// Returns from the enclosing function if `failure` is one.
#define VMESH_RETURN_IF_FAILED(failure)                                                            \
  if (auto cause = (failure))                                                                      \
  return cause
