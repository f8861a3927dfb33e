//===- Compiler.cpp - The compiler, for Python ----------------------------===//

#include "Bindings.h"

#include <memory>

namespace vmesh::python {
namespace {

class Compiler {
public:
  Compiler(const nb::bytes &text, const nb::bytes &name) {
    vmesh_compiler *created = nullptr;
    check(vmesh_compiler_create(text.c_str(), static_cast<int64_t>(text.size()), name.c_str(),
                                &created));
    handle.reset(created);
  }

  vmesh_compiler *get() const { return handle.get(); }

  nb::bytes run(const std::function<vmesh_error *()> &work) const {
    check(runUnlocked(work), "CompileError");
    int64_t size = 0;
    const char *output = vmesh_compiler_output(get(), &size);
    return nb::bytes(output, size);
  }

private:
  std::unique_ptr<vmesh_compiler, decltype(&vmesh_compiler_free)> handle{nullptr,
                                                                         vmesh_compiler_free};
};

} // namespace

void bindCompiler(nb::module_ &module) {
  module.def("identity", vmesh_compiler_identity);
  module.def("gpu_architectures", vmesh_gpu_architectures);
  module.def("machine_memory", vmesh_machine_memory);
  nb::class_<Compiler>(module, "Compiler")
      .def(nb::init<const nb::bytes &, const nb::bytes &>())
      .def("set",
           [](const Compiler &self, const char *option, const char *value) {
             check(vmesh_compiler_set(self.get(), option, value), "CompileError");
           })
      .def("compile",
           [](const Compiler &self) {
             return self.run([&] { return vmesh_compiler_compile(self.get()); });
           })
      .def("print",
           [](const Compiler &self, const char *stage) {
             return self.run([&] { return vmesh_compiler_print(self.get(), stage); });
           })
      .def("step", [](const Compiler &self) { return vmesh_compiler_step(self.get()); })
      .def("report", [](const Compiler &self) { return vmesh_compiler_report(self.get()); });
}

} // namespace vmesh::python
