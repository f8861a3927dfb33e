//===- Bindings.h - What the parts of vmesh._native share -----------------===//
//
// The module is a thin layer over the C API, and python/vmesh/_native.pyi documents it. Checks that
// need good messages, and all else that is not on the path of a call, are in Python.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh-c/compiler.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <functional>

namespace vmesh::python {

namespace nb = nanobind;

/// Frees `error`, if there is one, and raises it as the exception `kind` of vmesh._errors.
void check(vmesh_error *error, const char *kind = "RunError");

/// Calls `work` without the GIL. The interpreter does not begin to shut down until it is back.
vmesh_error *runUnlocked(const std::function<vmesh_error *()> &work);

/// Lives for one call, and tells it when to stop.
class Interruption {
public:
  Interruption();
  Interruption(const Interruption &) = delete;
  ~Interruption();

  /// For vmesh_call_interruptible.
  static int32_t isAsked(void *self);
  /// As `check`, but an interrupted call raises what stopped it.
  void check(vmesh_error *error) const;
  /// Stops every call that has begun.
  static void beginExit();

private:
  bool heedsCtrlC, heedsExit;
};

/// Raises if this thread is in the body of a custom call, whose world would wait for it for ever.
void checkOutsideCustomCall();

/// Grows by one in the child of each fork, which has none of its parent's threads.
uint64_t countForks();

/// `wire` has the attributes and methods of vmesh._native.Wire, and must outlive the result.
vmesh_wire describeWire(nb::handle wire);

/// Null unless the process has loaded a PyTorch for CUDA.
const vmesh_framework *findPyTorch();

void bindCompiler(nb::module_ &module);
void bindRuntime(nb::module_ &module);
void bindDLPack(nb::module_ &module);
void bindCallbacks(nb::module_ &module);

} // namespace vmesh::python
