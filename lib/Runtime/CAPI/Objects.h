//===- Objects.h - What the C API's opaque pointers point to --------------===//

#pragma once

#include "vmesh/Runtime/Handles.h"
#include "vmesh/Runtime/Transport.h"
#include "vmesh/Runtime/Types.h"

#include <mutex>

namespace vmesh::rt {

/// A vmesh_type, with the arrays that it points into. A move leaves those where they are.
class TypeView {
public:
  explicit TypeView(const ShardedArrayType &type);
  TypeView(TypeView &&) = default;
  const vmesh_type *get() const { return &view; }

private:
  Shape shape, axisSizes;
  std::vector<vmesh_placement> placements;
  vmesh_type view;
};

/// A world lives until its handle and all its arrays are freed.
struct SharedWorld {
  explicit SharedWorld(std::shared_ptr<World> shared)
      : world(std::move(shared)), axisSizes(getAxisSizes(world->getMesh())) {}

  std::shared_ptr<World> world;
  Shape axisSizes;
  /// Held while the world runs something.
  std::mutex turn;
};

inline vmesh_mesh viewMesh(const Shape &axisSizes) {
  return {axisSizes.data(), static_cast<int32_t>(axisSizes.size())};
}

inline Error isNull(const std::string &what) { return {what + " is NULL"}; }

} // namespace vmesh::rt

// NOLINTBEGIN(readability-identifier-naming)

struct vmesh_error {
  std::string message;
};

struct vmesh_world {
  std::shared_ptr<vmesh::rt::SharedWorld> shared;
};

struct vmesh_array {
  vmesh_array(std::shared_ptr<vmesh::rt::SharedWorld> owner, vmesh::rt::ShardedArray shards)
      : owner(std::move(owner)), array(std::move(shards)), type(array.getType()) {}

  std::shared_ptr<vmesh::rt::SharedWorld> owner;
  vmesh::rt::ShardedArray array;
  vmesh::rt::TypeView type;
};

struct vmesh_program {
  vmesh::rt::Program program;
  std::shared_ptr<const void> code;
  vmesh::Shape axisSizes;
  std::vector<vmesh::rt::TypeView> arguments, results;
};

// NOLINTEND(readability-identifier-naming)
