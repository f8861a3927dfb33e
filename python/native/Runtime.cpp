//===- Runtime.cpp - Worlds, arrays and programs, for Python --------------===//
//
// The child of a fork has its parent's memory but not its threads. There a world starts afresh when
// it is first used, and each array moves to it. The old world is never freed, since that would wait
// for threads that do not exist.
//
// The GIL guards all that is here, and is released only around the C API.
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <memory>
#include <utility>

namespace vmesh::python {
namespace {

using Sizes = std::vector<int64_t>;
/// The kind and the value of each.
using Placements = std::vector<std::pair<int32_t, int32_t>>;
using HostInput = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using HostOutput = nb::ndarray<nb::c_contig, nb::device::cpu>;

template <auto Free>
struct Freeing {
  void operator()(auto *handle) const { Free(handle); }
};
using ArrayHandle = std::unique_ptr<vmesh_array, Freeing<vmesh_array_free>>;

vmesh_mesh viewMesh(const Sizes &sizes) {
  return {sizes.data(), static_cast<int32_t>(sizes.size())};
}

/// For what takes a world's turn.
void runInTurn(const std::function<vmesh_error *()> &work) {
  checkOutsideCustomCall();
  check(runUnlocked(work));
}

class Type {
public:
  Type(Sizes mesh, Sizes shape, int32_t element, const Placements &given)
      : mesh(std::move(mesh)), shape(std::move(shape)), element(element) {
    if (given.size() != this->mesh.size())
      throw nb::value_error("a type needs a placement for each axis");
    for (auto [kind, value] : given)
      placements.push_back({kind, value});
  }

  vmesh_type get() const {
    return {shape.data(), static_cast<int32_t>(shape.size()), element, viewMesh(mesh),
            placements.data()};
  }

  std::tuple<Sizes, Sizes, Sizes> getShard(int64_t rank) const {
    vmesh_type type = get();
    Sizes offsets(shape.size()), sizes(shape.size()), padded(shape.size());
    check(vmesh_type_shard(&type, rank, offsets.data(), sizes.data(), padded.data()));
    return {offsets, sizes, padded};
  }

private:
  Sizes mesh, shape;
  int32_t element;
  std::vector<vmesh_placement> placements;
};

class World {
public:
  World(Sizes mesh, std::string target, nb::object wire, int32_t firstGpu, bool isGuest)
      : mesh(std::move(mesh)), target(std::move(target)), wire(std::move(wire)), firstGpu(firstGpu),
        framework(isGuest ? findPyTorch() : nullptr) {
    vmesh_wire functions = this->wire.is_none() ? vmesh_wire{} : describeWire(this->wire);
    // Only a collective start needs other threads to run meanwhile.
    if (functions.context)
      runInTurn([&] { return start(&functions); });
    else
      check(start(nullptr));
  }
  World(const World &) = delete;
  ~World() {
    if (forks == countForks())
      vmesh_world_free(handle);
  }

  vmesh_world *get() {
    if (forks == countForks())
      return handle;
    if (target != "cpu" || !wire.is_none())
      throw std::runtime_error("a mesh on CUDA or on a process group cannot be used after a fork; "
                               "start processes with multiprocessing's 'spawn' method");
    check(start(nullptr));
    forks = countForks();
    return handle;
  }

  bool isGuest() const { return framework; }

private:
  vmesh_error *start(const vmesh_wire *functions) {
    return vmesh_world_create_in(target.c_str(), viewMesh(mesh), functions, firstGpu, framework,
                                 &handle);
  }

  Sizes mesh;
  std::string target;
  nb::object wire;
  int32_t firstGpu;
  const vmesh_framework *framework;
  vmesh_world *handle = nullptr;
  uint64_t forks = countForks();
};

/// Room for the memory of a result that Python has let go of, which the next call fills again.
struct Spare {
  ArrayHandle array;
  uint64_t forks = 0;
};

class Array {
public:
  /// `owner` keeps adopted memory alive.
  Array(nb::object world, vmesh_array *handle, nb::object owner = {},
        std::weak_ptr<Spare> spare = {})
      : world(std::move(world)), owner(std::move(owner)), handle(handle), spare(std::move(spare)) {}
  Array(Array &&) = default;
  ~Array() {
    if (std::shared_ptr<Spare> room = spare.lock(); room && handle)
      *room = {std::move(handle), forks};
  }

  vmesh_array *get() {
    if (forks != countForks())
      moveTo(nb::cast<World &>(world).get());
    return handle.get();
  }

  uintptr_t getAddress(int64_t rank) const {
    return reinterpret_cast<uintptr_t>(vmesh_array_shard(handle.get(), rank));
  }

private:
  void moveTo(vmesh_world *restarted) {
    std::vector<void *> shards(vmesh_world_num_local_ranks(restarted));
    for (size_t rank = 0; rank < shards.size(); ++rank)
      shards[rank] = vmesh_array_shard(handle.get(), static_cast<int64_t>(rank));
    vmesh_array *moved = nullptr;
    check(vmesh_array_adopt(restarted, vmesh_array_type(handle.get()), shards.data(), nullptr,
                            nullptr, &moved));
    beforeForks.push_back(std::exchange(handle, ArrayHandle(moved)));
    // The new handle does not own the memory, and so cannot outlive this object.
    spare.reset();
    forks = countForks();
  }

  nb::object world, owner;
  std::vector<ArrayHandle> beforeForks;
  ArrayHandle handle;
  std::weak_ptr<Spare> spare;
  uint64_t forks = countForks();
};

class Program {
public:
  using Bodies = std::map<std::string, uintptr_t>;

  Program(const nb::bytes &object, Bodies bodies) {
    auto find = [](void *context, const char *name) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      return reinterpret_cast<vmesh_custom_call>((*static_cast<Bodies *>(context))[name]);
    };
    const char *data = object.c_str();
    auto size = static_cast<int64_t>(object.size());
    vmesh_program *loaded = nullptr;
    check(runUnlocked([&] { return vmesh_program_load(data, size, find, &bodies, &loaded); }),
          "CompileError");
    handle.reset(loaded);
    spares.resize(vmesh_program_num_results(loaded));
    for (std::shared_ptr<Spare> &spare : spares)
      spare = std::make_shared<Spare>();
  }

  const vmesh_program *get() const { return handle.get(); }

  nb::list call(const nb::object &worldObject, const nb::list &arguments, uint64_t seed) {
    if (world.is_valid() && !world.is(worldObject))
      throw nb::value_error("a program runs in one world");
    world = worldObject;
    vmesh_world *running = nb::cast<World &>(world).get();
    std::vector<vmesh_array *> inputs, outputs;
    for (nb::handle argument : arguments)
      inputs.push_back(nb::cast<Array &>(argument).get());
    std::vector<ArrayHandle> results = takeSpares();
    for (const ArrayHandle &result : results)
      outputs.push_back(result.get());
    checkOutsideCustomCall();
    Interruption interruption;
    interruption.check(runUnlocked([&] {
      return vmesh_call_interruptible(running, get(), inputs.data(), std::ssize(inputs),
                                      outputs.data(), std::ssize(outputs), seed,
                                      Interruption::isAsked, &interruption);
    }));
    for (size_t i = 0; i < results.size(); ++i)
      if (!results[i])
        results[i].reset(outputs[i]);

    // A framework's own pool keeps what is let go, where its other work can have it too.
    bool keepsSpares = !nb::cast<World &>(world).isGuest();
    nb::list delivered;
    for (size_t i = 0; i < results.size(); ++i) {
      if (vmesh_program_donor(get(), static_cast<int64_t>(i)) >= 0)
        delivered.append(nb::none());
      else
        delivered.append(Array(world, results[i].release(), {}, keepsSpares ? spares[i] : nullptr));
    }
    return delivered;
  }

private:
  std::vector<ArrayHandle> takeSpares() {
    std::vector<ArrayHandle> taken;
    for (const std::shared_ptr<Spare> &spare : spares) {
      taken.push_back(std::move(spare->array));
      if (spare->forks != countForks())
        taken.back().reset();
    }
    return taken;
  }

  /// First, so that it outlives the spares.
  nb::object world;
  std::unique_ptr<vmesh_program, Freeing<vmesh_program_free>> handle;
  /// One for each result.
  std::vector<std::shared_ptr<Spare>> spares;
};

} // namespace

static Array allocate(const nb::object &world, const Type &type) {
  vmesh_world *running = nb::cast<World &>(world).get();
  vmesh_type described = type.get();
  vmesh_array *array = nullptr;
  runInTurn([&] { return vmesh_array_allocate(running, &described, &array); });
  return {world, array};
}

static Array adopt(const nb::object &world, const Type &type,
                   const std::vector<uintptr_t> &addresses, const nb::object &owner) {
  vmesh_world *running = nb::cast<World &>(world).get();
  if (std::ssize(addresses) != vmesh_world_num_local_ranks(running))
    throw nb::value_error("an array needs a shard for each local rank");
  std::vector<void *> shards;
  shards.reserve(addresses.size());
  for (uintptr_t address : addresses)
    shards.push_back(reinterpret_cast<void *>(address)); // NOLINT(performance-no-int-to-ptr)
  vmesh_type described = type.get();
  vmesh_array *array = nullptr;
  check(vmesh_array_adopt(running, &described, shards.data(), nullptr, nullptr, &array));
  return {world, array, owner};
}

static std::tuple<Sizes, int32_t, Placements> describe(const vmesh_type &type) {
  Placements placements;
  placements.reserve(type.mesh.num_axes);
  for (int32_t axis = 0; axis < type.mesh.num_axes; ++axis)
    placements.emplace_back(type.placements[axis].kind, type.placements[axis].value);
  return {{type.shape, type.shape + type.ndim}, type.element_type, placements};
}

static nb::list listArguments(const Program &program) {
  nb::list arguments;
  for (int64_t i = 0; const vmesh_type *type = vmesh_program_argument(program.get(), i); ++i)
    arguments.append(std::pair(describe(*type), vmesh_program_is_donated(program.get(), i) != 0));
  return arguments;
}

static nb::list listResults(const Program &program) {
  nb::list results;
  for (int64_t i = 0; const vmesh_type *type = vmesh_program_result(program.get(), i); ++i)
    results.append(std::pair(describe(*type), vmesh_program_donor(program.get(), i)));
  return results;
}

/// Binds a function of the C API that copies between an array and the host's memory.
template <typename Host, auto Copy, typename... Rank>
static void copy(Array &self, Rank... rank, const Host &host) {
  vmesh_array *array = self.get();
  runInTurn([&] { return Copy(array, rank..., host.data(), static_cast<int64_t>(host.nbytes())); });
}

void bindRuntime(nb::module_ &module) {
  using namespace nb::literals;
  module.def("emulator_counters", vmesh_emulator_counters);
  module.def("finds_pytorch", [] { return findPyTorch() != nullptr; });
  nb::class_<Type>(module, "Type")
      .def(nb::init<Sizes, Sizes, int32_t, const Placements &>())
      .def("shard", &Type::getShard);
  nb::class_<World>(module, "World", nb::is_weak_referenceable())
      .def(nb::init<Sizes, std::string, nb::object, int32_t, bool>(), "mesh"_a, "target"_a,
           "wire"_a.none(), "first_gpu"_a, "is_guest"_a)
      .def_prop_ro("is_guest", &World::isGuest)
      .def("gpu", [](World &self, int64_t rank) { return vmesh_world_gpu(self.get(), rank); })
      .def("routine",
           [](World &self, const char *title) { return vmesh_world_routine(self.get(), title); })
      .def("marks",
           [](World &self, int64_t member) {
             int64_t count = 0;
             const int64_t *marks = vmesh_world_marks(self.get(), member, &count);
             return Sizes(marks, marks + 3 * count);
           })
      .def("refuse", [](World &self, const char *message) {
        vmesh_world *running = self.get();
        runInTurn([&] { return vmesh_world_refuse(running, message); });
      });
  nb::class_<Array>(module, "Array")
      .def_static("allocate", allocate)
      .def_static("adopt", adopt)
      .def("address", &Array::getAddress)
      .def("assign",
           [](Array &self, Array &other) {
             vmesh_array *target = self.get(), *source = other.get();
             runInTurn([&] { return vmesh_array_copy(target, source); });
           })
      .def("distribute", copy<HostInput, vmesh_array_distribute>)
      .def("assemble", copy<HostOutput, vmesh_array_assemble>, "host"_a.noconvert())
      .def("write_shard", copy<HostInput, vmesh_array_write_shard, int64_t>)
      .def("read_shard", copy<HostOutput, vmesh_array_read_shard, int64_t>, "rank"_a,
           "host"_a.noconvert());
  nb::class_<Program>(module, "Program")
      .def(nb::init<const nb::bytes &, Program::Bodies>())
      .def("arguments", listArguments)
      .def("results", listResults)
      .def("call", &Program::call);
}

} // namespace vmesh::python
