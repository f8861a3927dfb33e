//===- Programs.cpp - The C API's programs --------------------------------===//

#include "Objects.h"

using namespace vmesh;
using namespace vmesh::rt;

vmesh_program *rt::wrap(Program program, std::shared_ptr<const void> code) {
  auto *wrapped = new vmesh_program{std::move(program), std::move(code)};
  const EntryType &type = wrapped->program.type;
  wrapped->axisSizes = getAxisSizes(type.mesh);
  for (const ShardedArrayType &argument : type.arguments)
    wrapped->arguments.emplace_back(argument);
  for (const ShardedArrayType &result : type.results)
    wrapped->results.emplace_back(result);
  return wrapped;
}

const Program &rt::unwrap(const vmesh_program *program) { return program->program; }

void vmesh_program_free(vmesh_program *program) { delete program; }

vmesh_mesh vmesh_program_mesh(const vmesh_program *program) { return viewMesh(program->axisSizes); }

int32_t vmesh_program_device(const vmesh_program *program) {
  return static_cast<int32_t>(program->program.device);
}

int64_t vmesh_program_num_arguments(const vmesh_program *program) {
  return std::ssize(program->arguments);
}

int64_t vmesh_program_num_results(const vmesh_program *program) {
  return std::ssize(program->results);
}

static const vmesh_type *lookUp(const std::vector<TypeView> &types, int64_t index) {
  return index >= 0 && index < std::ssize(types) ? types[index].get() : nullptr;
}

const vmesh_type *vmesh_program_argument(const vmesh_program *program, int64_t index) {
  return lookUp(program->arguments, index);
}

const vmesh_type *vmesh_program_result(const vmesh_program *program, int64_t index) {
  return lookUp(program->results, index);
}

int32_t vmesh_program_is_donated(const vmesh_program *program, int64_t argument) {
  return lookUp(program->arguments, argument) && program->program.type.isDonated[argument];
}

int64_t vmesh_program_donor(const vmesh_program *program, int64_t result) {
  if (!lookUp(program->results, result))
    return -1;
  std::optional<size_t> donor = program->program.type.donors[result];
  return donor ? static_cast<int64_t>(*donor) : -1;
}
