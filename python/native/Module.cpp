//===- Module.cpp - vmesh._native, and how it lives with the interpreter --===//

#include "Bindings.h"

#include <cstring>
#include <memory>
#include <optional>
#include <pthread.h>
#include <thread>

namespace vmesh::python {

// The GIL guards these.
static int64_t callsInFlight = 0;
static std::optional<std::thread::id> exitingThread;
static uint64_t forks = 0;

void check(vmesh_error *error, const char *kind) {
  if (!error)
    return;
  std::unique_ptr<vmesh_error, decltype(&vmesh_error_free)> owner(error, vmesh_error_free);
  const char *text = vmesh_error_message(error);
  nb::object message = nb::bytes(text, std::strlen(text)).attr("decode")("utf-8", "replace");
  nb::object type = nb::module_::import_("vmesh._errors").attr(kind);
  PyErr_SetObject(type.ptr(), message.ptr());
  throw nb::python_error();
}

vmesh_error *runUnlocked(const std::function<vmesh_error *()> &work) {
  // Python ends a daemon thread that asks for the GIL too late by unwinding it, which C++ frames do
  // not survive. So none may start a call once the exit has begun. SystemExit ends it silently.
  if (exitingThread && *exitingThread != std::this_thread::get_id()) {
    PyErr_SetNone(PyExc_SystemExit);
    throw nb::python_error();
  }
  struct InFlight {
    InFlight() { ++callsInFlight; }
    ~InFlight() { callsInFlight -= forksBefore == forks; }
    uint64_t forksBefore = forks;
  } counted;
  nb::gil_scoped_release unlocked;
  return work();
}

uint64_t countForks() { return forks; }

} // namespace vmesh::python

NB_MODULE(_native, module) {
  using namespace vmesh::python;
  // A mesh that is still alive at exit is no leak.
  nb::set_leak_warnings(false);
  pthread_atfork(nullptr, nullptr, [] {
    ++forks;
    callsInFlight = 0;
  });
  module.def("begin_exit", [] {
    exitingThread = std::this_thread::get_id();
    Interruption::beginExit();
    return callsInFlight;
  });
  bindCompiler(module);
  bindRuntime(module);
  bindDLPack(module);
  bindCallbacks(module);
}
