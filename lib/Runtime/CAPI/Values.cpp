//===- Values.cpp - The C API's errors and types --------------------------===//

#include "Objects.h"

using namespace vmesh;
using namespace vmesh::rt;

static_assert(VMESH_PROD == static_cast<int>(Combiner::Prod));

vmesh_error *rt::wrap(const Error &error) { return new vmesh_error{error.message}; }
vmesh_error *rt::wrap(const Status &status) { return status ? nullptr : wrap(status.getError()); }

const char *vmesh_error_message(const vmesh_error *error) {
  return error ? error->message.c_str() : "";
}

void vmesh_error_free(vmesh_error *error) { delete error; }

TypeView::TypeView(const ShardedArrayType &type)
    : shape(type.geometry.getGlobalShape()), axisSizes(getAxisSizes(type.geometry.getMesh())) {
  for (Placement placement : type.geometry.getPlacements()) {
    auto [kind, value] = getKindAndValue(placement);
    placements.push_back({kind, value});
  }
  view = {shape.data(), static_cast<int32_t>(shape.size()), static_cast<int32_t>(type.element),
          viewMesh(axisSizes), placements.data()};
}

static bool isList(const void *items, int32_t count) { return count == 0 || (count > 0 && items); }

Result<MeshShape> rt::unwrap(vmesh_mesh mesh) {
  if (!isList(mesh.sizes, mesh.num_axes))
    return Error{"the mesh needs a size for each of its axes"};
  return makeMesh({mesh.sizes, static_cast<size_t>(mesh.num_axes)});
}

Result<ShardedArrayType> rt::unwrap(const vmesh_type *type) {
  if (!type)
    return isNull("the type");
  Result<MeshShape> mesh = unwrap(type->mesh);
  if (!mesh)
    return mesh.getError();
  if (!isList(type->shape, type->ndim) || !isList(type->placements, type->mesh.num_axes))
    return Error{"the type needs a size for each dim, and a placement for each axis of its mesh"};
  std::vector<Placement> placements;
  for (vmesh_placement given : std::span(type->placements, mesh->getNumAxes())) {
    Result<Placement> placement = makePlacement(given.kind, given.value);
    if (!placement)
      return placement.getError();
    placements.push_back(*placement);
  }
  return makeType(*mesh, type->element_type, {type->shape, type->shape + type->ndim}, placements);
}

int64_t vmesh_type_bytes(const vmesh_type *type) {
  Result<ShardedArrayType> checked = unwrap(type);
  return checked ? checked->getGlobalType().getByteSize() : -1;
}

vmesh_error *vmesh_type_shard(const vmesh_type *type, int64_t rank, int64_t *offsets,
                              int64_t *sizes, int64_t *padded) {
  Result<ShardedArrayType> checked = unwrap(type);
  if (!checked)
    return wrap(checked.getError());
  const ShardGeometry &geometry = checked->geometry;
  if (int64_t count = geometry.getMesh().getNumRanks(); rank < 0 || rank >= count)
    return wrap(Error{"there is no rank " + std::to_string(rank) + " in a mesh of " +
                      std::to_string(count)});
  std::vector<Chunk<int64_t>> shard = geometry.getShard(rank);
  if (offsets)
    std::ranges::transform(shard, offsets, &Chunk<int64_t>::offset);
  if (sizes)
    std::ranges::transform(shard, sizes, &Chunk<int64_t>::size);
  if (padded)
    std::ranges::copy(geometry.getPaddedShape(), padded);
  return nullptr;
}
