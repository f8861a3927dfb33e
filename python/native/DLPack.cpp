//===- DLPack.cpp - Memory into and out of other libraries ----------------===//

#include "Bindings.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

namespace vmesh::python {
namespace {

/// DLPack's code for a kind of number, and its bits.
using Format = std::pair<uint8_t, uint8_t>;

struct Imported {
  explicit Imported(nb::handle capsule) {
    if (nb::ndarray<> writable; nb::try_cast(capsule, writable, /*convert=*/false)) {
      array = nb::ndarray<nb::ro>(writable);
      isWritable = true;
    } else if (!nb::try_cast(capsule, array, /*convert=*/false) || array.dtype().lanes != 1) {
      throw nb::type_error("__dlpack__ did not give an array of numbers");
    }
  }

  std::vector<int64_t> list(const int64_t *perDim) const { return {perDim, perDim + array.ndim()}; }

  nb::ndarray<nb::ro> array;
  bool isWritable = false;
};

} // namespace

template <typename Framework>
static nb::ndarray<Framework> view(uintptr_t address, const std::vector<size_t> &shape,
                                   const std::optional<std::vector<int64_t>> &strides,
                                   Format format, nb::handle owner, std::optional<int> gpu) {
  if (strides && strides->size() != shape.size())
    throw nb::value_error("a view needs a stride for each dim");
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<void *>(address),
          shape.size(),
          shape.data(),
          owner,
          strides ? strides->data() : nullptr,
          {format.first, format.second, 1},
          gpu ? nb::device::cuda::value : nb::device::cpu::value,
          gpu.value_or(0)};
}

void bindDLPack(nb::module_ &module) {
  using namespace nb::literals;
  auto bindView = [&](const char *name, auto function) {
    module.def(name, function, "address"_a, "shape"_a, "strides"_a.none(), "format"_a, "owner"_a,
               "gpu"_a = nb::none(), nb::rv_policy::reference);
  };
  bindView("view_as_numpy", view<nb::numpy>);
  bindView("view_as_dlpack", view<nb::array_api>);

  nb::class_<Imported>(module, "Imported")
      .def(nb::init<nb::handle>())
      .def_ro("is_writable", &Imported::isWritable)
      .def_prop_ro(
          "address",
          [](const Imported &self) { return reinterpret_cast<uintptr_t>(self.array.data()); })
      .def_prop_ro("shape", [](const Imported &self) { return self.list(self.array.shape_ptr()); })
      .def_prop_ro("strides",
                   [](const Imported &self) { return self.list(self.array.stride_ptr()); })
      .def_prop_ro("format", [](const Imported &self) {
        return Format(self.array.dtype().code, self.array.dtype().bits);
      });
}

} // namespace vmesh::python
