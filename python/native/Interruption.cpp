//===- Interruption.cpp - Ctrl-C, and the interpreter's exit, end a call --===//
//
// Python's own handler only notes a signal for the interpreter, which does not look until the call
// is back. So for the length of a call another handler stands in front of it. That is done only
// where Ctrl-C is sure to raise: a handler of the user's may want the call to finish.
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include <atomic>
#include <csignal>
#include <unistd.h>

namespace vmesh::python {

static std::atomic<bool> hasSeenCtrlC = false, isExiting = false;
static struct sigaction pythonsAction;

static void noteCtrlC(int number) {
  // In this order, so that the call cannot end before Python knows why.
  pythonsAction.sa_handler(number);
  hasSeenCtrlC = true;
}

static bool doesCtrlCRaiseHere() {
  // They are never released, since the module may outlive the interpreter.
  static nb::handle signals = nb::module_::import_("_signal").release();
  static nb::handle getHandler = nb::object(signals.attr("getsignal")).release();
  static nb::handle raising = nb::object(signals.attr("default_int_handler")).release();
  return getHandler(SIGINT).is(raising);
}

static bool standInFront() {
  struct sigaction action = {};
  if (gettid() != getpid() || !doesCtrlCRaiseHere() || sigaction(SIGINT, nullptr, &action) != 0 ||
      (action.sa_flags & SA_SIGINFO) || action.sa_handler == SIG_DFL ||
      action.sa_handler == SIG_IGN)
    return false;
  hasSeenCtrlC = false;
  // It is there already in the child of a fork that came during a call.
  if (action.sa_handler == noteCtrlC)
    return true;
  pythonsAction = action;
  action.sa_handler = noteCtrlC;
  return sigaction(SIGINT, &action, nullptr) == 0;
}

Interruption::Interruption() : heedsCtrlC(standInFront()), heedsExit(!isExiting) {}

Interruption::~Interruption() {
  // The body of a custom call may have set a handler of its own.
  struct sigaction found = {};
  if (heedsCtrlC && sigaction(SIGINT, &pythonsAction, &found) == 0 && found.sa_handler != noteCtrlC)
    sigaction(SIGINT, &found, nullptr);
}

int32_t Interruption::isAsked(void *self) {
  const auto &call = *static_cast<const Interruption *>(self);
  return (call.heedsCtrlC && hasSeenCtrlC) || (call.heedsExit && isExiting);
}

void Interruption::check(vmesh_error *error) const {
  // SystemExit ends a daemon thread silently.
  if (error && heedsExit && isExiting)
    PyErr_SetNone(PyExc_SystemExit);
  else if (!error || PyErr_CheckSignals() == 0)
    return python::check(error);
  vmesh_error_free(error);
  throw nb::python_error();
}

void Interruption::beginExit() { isExiting = true; }

} // namespace vmesh::python
