//===- StandIns.h - A stand-in for each function in CudaLibraries.h -------===//
//
// A stand-in takes the machine and then the real function's parameters, and gives a cause with its
// status. So a function that the runtime comes to use does not link until it has one.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Machine.h"
#include "vmesh/Runtime/CudaLibraries.h"

namespace vmesh::emu {

template <typename Real>
struct StandInFor;
template <typename Code, typename... Parameters>
struct StandInFor<Code(Parameters...)> {
  using Type = Failure<Code>(Machine &, Parameters...);
};
template <typename Code>
struct StandInFor<const char *(Code)> {
  using Type = const char *(Machine &, Code);
};

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define VMESH_DECLARE_STAND_IN(function) StandInFor<decltype(::function)>::Type function;
VMESH_CUDA_DRIVER_FUNCTIONS(VMESH_DECLARE_STAND_IN)
VMESH_CUBLASLT_FUNCTIONS(VMESH_DECLARE_STAND_IN)
VMESH_NCCL_FUNCTIONS(VMESH_DECLARE_STAND_IN)
#undef VMESH_DECLARE_STAND_IN

/// The last failure that a library gave this thread.
template <typename Code>
Failure<Code> &getLastFailure() {
  static auto &failures = *new std::map<std::thread::id, Failure<Code>>;
  return failures[std::this_thread::get_id()];
}

/// A library's text for a code. That is how the cause of a failure reaches the user.
template <typename Code>
const char *explain(Code code) {
  if (code == Code{})
    return "no error";
  const Failure<Code> &last = getLastFailure<Code>();
  return last.code == code ? last.message.c_str() : "an earlier error in the emulator";
}

} // namespace vmesh::emu
