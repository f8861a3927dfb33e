//===- Types.cpp - Checking, comparing and storing the types of a program -===//
//
// A stored entry type is a list of unsigned LEB128 numbers:
//
//   entry:   version, list(axis size), arena bytes, list(tensor, donated), list(tensor, donor + 1)
//   tensor:  element type, list(dim size), and for each axis the kind and value of its placement
//   list(x): a count, and that many x
//
//===----------------------------------------------------------------------===//

#include "vmesh/Runtime/Types.h"

#include "vmesh/Base/Limits.h"

namespace vmesh::rt {

constexpr int64_t kFormatVersion = 1;
constexpr auto kLastElementType = static_cast<int64_t>(ElementType::C128);

/// As a double, which cannot overflow. An empty dim counts as 1, since strides must fit too.
static double countLoosely(std::span<const int64_t> sizes) {
  double count = 1;
  for (int64_t size : sizes)
    count *= static_cast<double>(std::max<int64_t>(size, 1));
  return count;
}

Result<MeshShape> makeMesh(std::span<const int64_t> sizes) {
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 1; }))
    return Error{"every axis of a mesh needs a size of at least 1"};
  if (std::ssize(sizes) > kMaxMeshAxes || countLoosely(sizes) > kMaxRanks)
    return Error{"a mesh has at most " + std::to_string(kMaxMeshAxes) + " axes and " +
                 std::to_string(kMaxRanks) + " ranks"};
  return MeshShape(sizes);
}

Result<Placement> makePlacement(int64_t kind, int64_t value) {
  if (kind == 0)
    return Placement::replicate();
  if (kind == 1 && value >= 0 && value < kMaxNdim)
    return Placement::shard(value);
  if (kind == 2 && value >= 0 && value < kNumCombiners)
    return Placement::partial(static_cast<Combiner>(value));
  return Error{"there is no placement of kind " + std::to_string(kind) + " with the value " +
               std::to_string(value)};
}

std::pair<int32_t, int32_t> getKindAndValue(Placement placement) {
  if (placement.isShard())
    return {1, placement.getDim()};
  if (placement.isPartial())
    return {2, static_cast<int32_t>(placement.getCombiner())};
  return {0, 0};
}

Result<ShardedArrayType> makeType(const MeshShape &mesh, int64_t element, const Shape &shape,
                                  std::span<const Placement> placements) {
  if (element < 0 || element > kLastElementType)
    return Error{"there is no element type " + std::to_string(element)};
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    return Error{"a dim cannot have a negative size"};
  if (std::ssize(shape) > kMaxNdim || countLoosely(shape) > static_cast<double>(kMaxElements))
    return Error{"a tensor has at most " + std::to_string(kMaxNdim) + " dims and " +
                 std::to_string(kMaxElements) + " elements"};
  for (Placement placement : placements)
    if (placement.isShard() && placement.getDim() >= std::ssize(shape))
      return Error{placement.str() + " names no dim of a tensor of rank " +
                   std::to_string(shape.size())};
  return ShardedArrayType{static_cast<ElementType>(element), {mesh, shape, placements}};
}

Shape getAxisSizes(const MeshShape &mesh) {
  Shape sizes(mesh.getNumAxes());
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    sizes[axis] = mesh.getAxisSize(axis);
  return sizes;
}

bool isSame(const MeshShape &a, const MeshShape &b) { return getAxisSizes(a) == getAxisSizes(b); }

bool isSame(const ShardedArrayType &a, const ShardedArrayType &b) {
  return a.element == b.element && a.geometry.getGlobalShape() == b.geometry.getGlobalShape() &&
         a.geometry.getPlacements() == b.geometry.getPlacements() &&
         isSame(a.geometry.getMesh(), b.geometry.getMesh());
}

std::string describe(const MeshShape &mesh) {
  std::string text;
  for (int64_t size : getAxisSizes(mesh))
    text += (text.empty() ? "" : "x") + std::to_string(size);
  return text.empty() ? "no axes" : text;
}

std::string describe(const ShardedArrayType &type) {
  return type.getGlobalType().str() + " " + formatPlacements(type.geometry.getPlacements());
}

namespace {

struct Writer {
  void write(uint64_t number) {
    for (; number >= 0x80; number >>= 7)
      bytes.push_back(static_cast<char>(number | 0x80));
    bytes.push_back(static_cast<char>(number));
  }

  void write(const Shape &sizes) {
    write(sizes.size());
    for (int64_t size : sizes)
      write(size);
  }

  void write(const ShardedArrayType &type) {
    write(static_cast<uint64_t>(type.element));
    write(type.geometry.getGlobalShape());
    for (Placement placement : type.geometry.getPlacements()) {
      auto [kind, value] = getKindAndValue(placement);
      write(kind);
      write(value);
    }
  }

  std::string bytes;
};

class Reader {
public:
  explicit Reader(std::string_view bytes) : rest(bytes) {}

  /// Past the end, or past 63 bits, it gives 0 and the reader is no longer whole.
  int64_t readNumber() {
    int64_t number = 0;
    for (int shift = 0; shift < 63 && !rest.empty(); shift += 7) {
      auto byte = static_cast<unsigned char>(rest.front());
      rest.remove_prefix(1);
      number |= int64_t{byte & 0x7f} << shift;
      if (byte < 0x80)
        return number;
    }
    isDamaged = true;
    return 0;
  }

  /// Each item takes a byte or more, so a damaged count cannot make us allocate much.
  int64_t readCount() {
    int64_t count = readNumber();
    isDamaged |= count > std::ssize(rest);
    return isDamaged ? 0 : count;
  }

  Shape readSizes() {
    Shape sizes(readCount());
    for (int64_t &size : sizes)
      size = readNumber();
    return sizes;
  }

  Result<ShardedArrayType> readTensor(const MeshShape &mesh) {
    int64_t element = readNumber();
    Shape shape = readSizes();
    std::vector<Placement> placements;
    while (placements.size() < mesh.getNumAxes()) {
      int64_t kind = readNumber();
      Result<Placement> placement = makePlacement(kind, readNumber());
      if (!placement)
        return placement.getError();
      placements.push_back(*placement);
    }
    return makeType(mesh, element, shape, placements);
  }

  bool endsWhole() const { return !isDamaged && rest.empty(); }

private:
  std::string_view rest;
  bool isDamaged = false;
};

} // namespace

std::string serialize(const EntryType &type) {
  Writer out;
  out.write(kFormatVersion);
  out.write(getAxisSizes(type.mesh));
  out.write(type.arenaBytes);
  out.write(type.arguments.size());
  for (size_t i = 0; i < type.arguments.size(); ++i) {
    out.write(type.arguments[i]);
    out.write(type.isDonated[i]);
  }
  out.write(type.results.size());
  for (size_t i = 0; i < type.results.size(); ++i) {
    out.write(type.results[i]);
    out.write(type.donors[i] ? *type.donors[i] + 1 : 0);
  }
  return out.bytes;
}

static Result<EntryType> readEntryType(Reader &in) {
  Result<MeshShape> mesh = makeMesh(in.readSizes());
  if (!mesh)
    return mesh.getError();
  EntryType type{.mesh = *mesh, .arenaBytes = in.readNumber()};
  for (int64_t left = in.readCount(); left > 0; --left) {
    Result<ShardedArrayType> argument = in.readTensor(*mesh);
    if (!argument)
      return argument.getError();
    type.arguments.push_back(*argument);
    type.isDonated.push_back(in.readNumber() != 0);
  }
  for (int64_t left = in.readCount(); left > 0; --left) {
    Result<ShardedArrayType> result = in.readTensor(*mesh);
    if (!result)
      return result.getError();
    int64_t donor = in.readNumber() - 1;
    if (donor >= std::ssize(type.arguments) || (donor >= 0 && !type.isDonated[donor]))
      return Error{"a result takes the memory of an argument that is not donated"};
    type.results.push_back(*result);
    type.donors.push_back(donor < 0 ? std::nullopt : std::optional<size_t>(donor));
  }
  if (!in.endsWhole())
    return Error{"it has the wrong length"};
  return type;
}

Result<EntryType> deserializeEntryType(std::string_view bytes) {
  Reader in(bytes);
  if (int64_t version = in.readNumber(); version != kFormatVersion)
    return Error{"the function's stored type has format version " + std::to_string(version) +
                 ", and this runtime reads version " + std::to_string(kFormatVersion)};
  Result<EntryType> type = readEntryType(in);
  if (!type)
    return Error{"the function's stored type is damaged: " + type.getError().message};
  return type;
}

} // namespace vmesh::rt
