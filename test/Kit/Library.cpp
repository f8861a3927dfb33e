//===- Library.cpp - A compiled library, called through the C API ---------===//

#include "Library.h"

#include "Backend.h"
#include "vmesh/Base/ShardGeometry.h"

#include <dlfcn.h>

namespace vmesh::kit {

static Status check(vmesh_error *error) {
  Status status = error ? Error{vmesh_error_message(error)} : Status();
  vmesh_error_free(error);
  return status;
}

Library::~Library() {
  std::ranges::for_each(arguments, vmesh_array_free);
  std::ranges::for_each(results, vmesh_array_free);
  vmesh_world_free(world);
  vmesh_program_free(program);
  if (handle)
    dlclose(handle);
}

Status Library::load(const std::filesystem::path &path) {
  handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void *function = handle ? dlsym(handle, "program_load") : nullptr;
  if (!function)
    return Error{dlerror()};
  return check(reinterpret_cast<vmesh_error *(*)(vmesh_program **)>(function)(&program));
}

int64_t Library::countRanks() const {
  vmesh_mesh mesh = vmesh_program_mesh(program);
  return countElements({mesh.sizes, static_cast<size_t>(mesh.num_axes)});
}

Status Library::start(int gpus) {
  vmesh_mesh mesh = vmesh_program_mesh(program);
  arguments.resize(vmesh_program_num_arguments(program));
  results.resize(vmesh_program_num_results(program));
  Status status =
      check(isForCuda() ? createCudaWorld(mesh, countRanks() > gpus, &world)
                        : vmesh_world_create(mesh, VMESH_DEVICE_CPU, VMESH_RANKS_THREADS, &world));
  for (size_t i = 0; i < arguments.size() && status; ++i)
    status = check(vmesh_array_allocate(world, vmesh_program_argument(program, i), &arguments[i]));
  return status;
}

Result<std::vector<Bytes>> Library::makeUpArguments(const std::vector<int64_t> &indexBounds) const {
  if (indexBounds.size() != arguments.size())
    return Error{"the kit does not describe each of its arguments"};
  std::vector<Bytes> values;
  for (int64_t bound : indexBounds) {
    const vmesh_type *type = vmesh_program_argument(program, std::ssize(values));
    values.push_back(
        makeUpArray(static_cast<ElementType>(type->element_type), vmesh_type_bytes(type), bound));
  }
  return values;
}

Status Library::setArguments(const std::vector<Bytes> &values) {
  Status status;
  if (values.size() != arguments.size())
    return Error{"the kit does not hold each of its arguments"};
  for (size_t i = 0; i < arguments.size() && status; ++i)
    status = check(vmesh_array_distribute(arguments[i], values[i].data(), std::ssize(values[i])));
  return status;
}

Status Library::call(uint64_t seed) {
  return check(vmesh_call(world, program, arguments.data(), std::ssize(arguments), results.data(),
                          std::ssize(results), seed));
}

Result<std::vector<Bytes>> Library::takeResults() {
  std::vector<Bytes> values;
  for (vmesh_array *result : results) {
    int64_t bytes = vmesh_type_bytes(vmesh_array_type(result));
    Status status = check(vmesh_array_assemble(result, values.emplace_back(bytes).data(), bytes));
    if (status)
      status = check(vmesh_array_distribute(result, Bytes(bytes, std::byte{1}).data(), bytes));
    if (!status)
      return status.getError();
  }
  return values;
}

} // namespace vmesh::kit
