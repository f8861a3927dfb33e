//===- Callbacks.cpp - Python that the runtime calls ----------------------===//
//
// No exception may cross compiled code, so each becomes the message that the C API expects.
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

namespace vmesh::python {

static thread_local bool isInCustomCall = false;

/// Holds the GIL for `work`. Returns null, or a message that lasts until this thread's next call.
static const char *callPython(const std::function<void()> &work,
                              const std::function<void(nb::handle exception)> &keep = {}) {
  static thread_local std::string message;
  nb::gil_scoped_acquire locked;
  try {
    work();
    return nullptr;
  } catch (nb::python_error &error) {
    message = "an exception that cannot be printed";
    try {
      if (keep)
        keep(error.value());
      message = nb::cast<std::string>(
          nb::module_::import_("vmesh._errors").attr("summarise")(error.value()));
    } catch (const std::exception &) {
      return message.c_str();
    }
  } catch (const std::exception &error) {
    message = error.what();
  }
  return message.c_str();
}

void checkOutsideCustomCall() {
  if (isInCustomCall)
    throw std::runtime_error("a custom call cannot use a mesh, since ranks are waiting for it; "
                             "pass what it needs as operands");
}

static nb::list describeTensors(uintptr_t address, int64_t count) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto *tensors = reinterpret_cast<const vmesh_tensor *>(address);
  nb::list described;
  for (int64_t i = 0; i < count; ++i) {
    const vmesh_tensor &tensor = tensors[i];
    described.append(nb::make_tuple(reinterpret_cast<uintptr_t>(tensor.data),
                                    std::vector(tensor.shape, tensor.shape + tensor.ndim),
                                    tensor.element_type));
  }
  return described;
}

/// ctypes calls this with no Python frame between. In such a frame a pending Ctrl-C would be raised
/// outside any `try`, and ctypes would drop it and report success.
static uintptr_t serveCustomCall(nb::handle body, nb::list failures, uintptr_t operands,
                                 int64_t numOperands, uintptr_t results, int64_t numResults) {
  isInCustomCall = true;
  const char *problem = callPython(
      [&] { body(describeTensors(operands, numOperands), describeTensors(results, numResults)); },
      [&](nb::handle exception) { failures.append(exception); });
  isInCustomCall = false;
  return reinterpret_cast<uintptr_t>(problem);
}

/// The wire's functions call no Python code, only PyTorch's C++. In Python code a pending Ctrl-C
/// would be raised half way through, and pass for the loss of the peer.
static const char *beginTransfer(void *context, const char *method, int64_t peer, const void *data,
                                 int64_t bytes, void **transfer) {
  return callPython([&] {
    nb::handle wire(static_cast<PyObject *>(context));
    nb::object group = wire.attr("group")();
    if (group.is_none())
      throw std::runtime_error("the mesh's process group has been destroyed");
    nb::object memory = nb::steal(
        PyMemoryView_FromMemory(static_cast<char *>(const_cast<void *>(data)), bytes, PyBUF_WRITE));
    if (!memory.is_valid())
      throw nb::python_error();
    nb::list tensors;
    tensors.append(wire.attr("as_tensor")(memory));
    nb::object peers = wire.attr("peers");
    *transfer = group.attr(method)(tensors, peers[peer], wire.attr("tag")).release().ptr();
  });
}

vmesh_wire describeWire(nb::handle wire) {
  return {
      .context = wire.ptr(),
      .rank = nb::cast<int64_t>(wire.attr("rank")),
      .size = nb::cast<int64_t>(wire.attr("size")),
      .size_on_machine = nb::cast<int64_t>(wire.attr("size_on_machine")),
      .device = nb::cast<int32_t>(wire.attr("device")),
      .send =
          [](void *context, int64_t peer, const void *data, int64_t bytes, void **transfer) {
            return beginTransfer(context, "send", peer, data, bytes, transfer);
          },
      .receive =
          [](void *context, int64_t peer, void *data, int64_t bytes, void **transfer) {
            return beginTransfer(context, "recv", peer, data, bytes, transfer);
          },
      .wait =
          [](void *, void *transfer) {
            return callPython(
                [&] { nb::handle(static_cast<PyObject *>(transfer)).attr("wait")(); });
          },
      .discard =
          [](void *, void *transfer) {
            nb::gil_scoped_acquire locked;
            nb::handle(static_cast<PyObject *>(transfer)).dec_ref();
          },
      .watch =
          [](void *context, void *transfer) {
            return callPython([&] {
              nb::handle(static_cast<PyObject *>(transfer))
                  .attr("wait")(nb::handle(static_cast<PyObject *>(context)).attr("no_timeout"));
            });
          },
  };
}

void bindCallbacks(nb::module_ &module) {
  module.def("serve_custom_call", serveCustomCall);
  module.def("check_outside_custom_call", checkOutsideCustomCall);
}

} // namespace vmesh::python
