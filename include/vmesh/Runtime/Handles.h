//===- Handles.h - The runtime's C++ objects as those of its C API --------===//

#pragma once

#include "vmesh-c/runtime.h"
#include "vmesh/Runtime/ShardedArray.h"

namespace vmesh::rt {

/// The caller frees what these return, through the C API.
vmesh_error *wrap(const Error &error);
/// Null for success.
vmesh_error *wrap(const Status &status);
vmesh_world *wrap(std::shared_ptr<World> world);
/// `code` is whatever keeps the program's entry loaded.
vmesh_program *wrap(Program program, std::shared_ptr<const void> code);

World &unwrap(const vmesh_world *world);
const Program &unwrap(const vmesh_program *program);
const ShardedArray &unwrap(const vmesh_array *array);
/// These check what they are given.
Result<MeshShape> unwrap(vmesh_mesh mesh);
Result<ShardedArrayType> unwrap(const vmesh_type *type);

} // namespace vmesh::rt
