//===- Archives.cpp - Files of named arrays: .npz and safetensors ---------===//
//
// An .npz is a zip of .npy files, stored or deflated. A safetensors file is the length of a header
// in JSON, that header, and the elements of all its tensors, little-endian and row-major.
//
//===----------------------------------------------------------------------===//

#include "Archives.h"

#include "vmesh/Runtime/Files/Npy.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

#include <zlib.h>

namespace vmesh {

using llvm::StringRef;

/// The name that safetensors has for each ElementType.
constexpr std::array<llvm::StringLiteral, 14> kSafetensorsTypes = {
    "BOOL", "I8",  "I16", "I32",  "I64", "U8",  "U16",
    "U32",  "U64", "F16", "BF16", "F32", "F64", "C64"};

ArrayPath::ArrayPath(const std::string &text) : file(text) {
  for (auto [suffix, meant] :
       {std::pair(".npz", Format::Npz), std::pair(".safetensors", Format::Safetensors)}) {
    auto [stem, rest] = StringRef(text).split(std::string(suffix) + ":");
    if (stem.size() == text.size() && !stem.consume_back(suffix))
      continue;
    std::tie(format, file, name) = std::tuple(meant, stem.str() + suffix, rest.str());
    return;
  }
}

template <typename Entry>
static Result<Entry> choose(const std::map<std::string, Entry> &entries, const std::string &name) {
  constexpr size_t kMostListed = 12;
  auto found = name.empty() && entries.size() == 1 ? entries.begin() : entries.find(name);
  if (found != entries.end())
    return found->second;
  if (entries.empty())
    return Error{"it holds no array"};
  auto names = llvm::to_vector(llvm::make_first_range(entries));
  return Error{(name.empty() ? "it holds several arrays; add ':' and one of "
                             : "it has no array '" + name + "', but has ") +
               llvm::join(llvm::ArrayRef(names).take_front(kMostListed), ", ") +
               (names.size() > kMostListed ? ", ..." : "")};
}

//===----------------------------------------------------------------------===//
// .npz
//===----------------------------------------------------------------------===//

namespace {

struct ZipEntry {
  uint64_t method, checksum, storedBytes, bytes, headerOffset;
};

} // namespace

/// A read past the end gives zero, which no signature is.
static uint64_t readAt(StringRef bytes, uint64_t offset, unsigned width) {
  return llvm::DataExtractor(bytes, /*IsLittleEndian=*/true, 8).getUnsigned(&offset, width);
}

static Result<std::map<std::string, ZipEntry>> listZip(StringRef zip) {
  size_t end = zip.rfind("PK\5\6");
  if (end == StringRef::npos)
    return Error{"it is truncated, or is not an .npz file; write it with numpy.savez"};
  uint64_t at = readAt(zip, end + 16, 4);
  if (at == UINT32_MAX && zip.substr(end - 20).starts_with("PK\6\7"))
    at = readAt(zip, readAt(zip, end - 12, 8) + 48, 8);

  std::map<std::string, ZipEntry> entries;
  while (zip.substr(at).starts_with("PK\1\2")) {
    auto field = [&](unsigned offset, unsigned width) { return readAt(zip, at + offset, width); };
    ZipEntry entry{field(10, 2), field(16, 4), field(20, 4), field(24, 4), field(42, 4)};
    StringRef name = zip.substr(at + 46, field(28, 2));
    StringRef extra = zip.substr(at + 46 + name.size(), field(30, 2));
    at += 46 + name.size() + extra.size() + field(32, 2);
    // Numbers that do not fit in 32 bits are in the extra field whose tag is 1.
    while (!extra.empty() && readAt(extra, 0, 2) != 1)
      extra = extra.substr(4 + readAt(extra, 2, 2));
    uint64_t next = 4;
    for (uint64_t *number : {&entry.bytes, &entry.storedBytes, &entry.headerOffset})
      if (*number == UINT32_MAX)
        *number = readAt(extra, std::exchange(next, next + 8), 8);
    name.consume_back(".npy");
    entries[name.str()] = entry;
  }
  return entries;
}

/// Whether `packed` gave exactly `bytes`.
static bool inflateInto(StringRef packed, std::byte *target, uint64_t bytes) {
  constexpr uint64_t kPiece = 1 << 30;
  z_stream stream{};
  stream.next_in = const_cast<Bytef *>(packed.bytes_begin());
  stream.next_out = reinterpret_cast<Bytef *>(target);
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    stream.avail_in = std::min(packed.size() - stream.total_in, kPiece);
    stream.avail_out = std::min(bytes - stream.total_out, kPiece);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  return status == Z_STREAM_END && stream.total_out == bytes;
}

static Result<Array> readNpz(StringRef zip, const std::string &name) {
  constexpr uint64_t kMostCompression = 1032;
  auto entries = listZip(zip);
  Result<ZipEntry> entry = entries ? choose(*entries, name) : entries.getError();
  if (!entry)
    return entry.getError();
  Error damaged{"it is damaged"};
  StringRef local = zip.substr(entry->headerOffset);
  StringRef bytes =
      local.substr(30 + readAt(local, 26, 2) + readAt(local, 28, 2), entry->storedBytes);
  Result<Buffer> inflated = Buffer();
  if (entry->method == Z_DEFLATED) {
    if (entry->bytes / kMostCompression > bytes.size())
      return damaged;
    inflated = Buffer::allocate(static_cast<int64_t>(entry->bytes));
    if (!inflated)
      return inflated.getError();
    if (!inflateInto(bytes, inflated->data(), entry->bytes))
      return damaged;
    bytes = {reinterpret_cast<const char *>(inflated->data()), entry->bytes};
  } else if (entry->method != 0) {
    return Error{"it is compressed in a way that NumPy does not write"};
  }
  if (crc32_z(0, bytes.bytes_begin(), bytes.size()) != entry->checksum)
    return damaged;
  return rt::parseNpy(bytes);
}

//===----------------------------------------------------------------------===//
// safetensors
//===----------------------------------------------------------------------===//

static Result<Array> readTensor(const llvm::json::Value &description, StringRef elements) {
  std::string dtype;
  ArrayType type;
  std::vector<int64_t> range;
  llvm::json::Path::Root root;
  llvm::json::ObjectMapper fields(description, root);
  Error malformed{"its header is malformed"};
  if (!fields || !fields.map("dtype", dtype) || !fields.map("shape", type.shape) ||
      !fields.map("data_offsets", range) || range.size() != 2 || range[0] < 0 ||
      range[1] < range[0])
    return malformed;
  const auto *known = llvm::find(kSafetensorsTypes, dtype);
  if (known == kSafetensorsTypes.end())
    return Error{"its elements are of type " + dtype + ", which vmesh does not have"};
  type.element = static_cast<ElementType>(known - kSafetensorsTypes.begin());
  if (!rt::isWithinLimits(type.shape) || type.getByteSize() != range[1] - range[0])
    return malformed;
  if (range[1] > std::ssize(elements))
    return Error{"it is truncated"};
  Result<Array> array = Array::allocate(type);
  if (!array)
    return array;
  std::memcpy(array->data(), elements.data() + range[0], type.getByteSize());
  return rt::decodeElements(std::move(*array), std::endian::native != std::endian::little);
}

static StringRef getHeaderText(StringRef file) { return file.substr(8, readAt(file, 0, 8)); }

/// The description of each tensor, by its name.
static Result<std::map<std::string, llvm::json::Value>> listTensors(StringRef file) {
  constexpr int kMostDepth = 64;
  StringRef text = getHeaderText(file);
  // LLVM's parser recurses, so the nesting is measured first.
  int depth = 0;
  bool isInString = false;
  for (size_t at = 0; at < text.size() && depth <= kMostDepth; ++at) {
    isInString ^= text[at] == '"';
    if (isInString)
      at += text[at] == '\\';
    else
      depth += StringRef("[{").contains(text[at]) - StringRef("]}").contains(text[at]);
  }
  auto header = llvm::expectedToOptional(llvm::json::parse(depth > kMostDepth ? "" : text));
  if (!header || !header->getAsObject())
    return Error{"it is truncated, or is not a safetensors file"};
  std::map<std::string, llvm::json::Value> entries;
  for (auto &[key, description] : *header->getAsObject())
    if (key != "__metadata__")
      entries.emplace(key.str(), std::move(description));
  return entries;
}

static Result<Array> readSafetensors(StringRef file, const std::string &name) {
  auto entries = listTensors(file);
  if (!entries)
    return entries.getError();
  Result<llvm::json::Value> entry = choose(*entries, name);
  return entry ? readTensor(*entry, file.substr(8 + getHeaderText(file).size())) : entry.getError();
}

static std::string getStoredName(const std::string &name) { return name.empty() ? "result" : name; }

static auto mapFile(const std::string &path) {
  return llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
}

Status checkWritable(const ArrayPath &path) {
  if (path.format == ArrayPath::Format::Npz)
    return Error{"results are written as .npy or .safetensors, and not as .npz"};
  if (path.format == ArrayPath::Format::Npy || !llvm::sys::fs::is_regular_file(path.file))
    return {};
  auto file = mapFile(path.file);
  auto entries = listTensors(file ? (*file)->getBuffer() : "");
  if (entries)
    for (const std::string &name : llvm::make_first_range(*entries))
      if (name != getStoredName(path.name))
        return Error{"the file holds '" + name + "', which would be lost; write to another file"};
  return {};
}

Result<std::string> makeSafetensorsHeader(const std::string &name, const ArrayType &type) {
  auto index = static_cast<size_t>(type.element);
  if (index >= kSafetensorsTypes.size() || std::endian::native != std::endian::little)
    return Error{"a safetensors file cannot hold this " + type.str() + " array; write a .npy"};
  if (!llvm::json::isUTF8(name))
    return Error{"a tensor's name must be in UTF-8"};
  llvm::json::Object description{{"dtype", kSafetensorsTypes[index]},
                                 {"shape", type.shape},
                                 {"data_offsets", {0, type.getByteSize()}}};
  std::string header(8, '\0');
  llvm::raw_string_ostream(header)
      << llvm::json::Value(llvm::json::Object{{getStoredName(name), std::move(description)}});
  header.resize(llvm::alignTo(header.size(), 8), ' ');
  llvm::support::endian::write64le(header.data(), header.size() - 8);
  return header;
}

Result<Array> readFromArchive(const ArrayPath &path) {
  auto file = mapFile(path.file);
  if (!file)
    return Error{file.getError().message()};
  return parseArchive(path, (*file)->getBuffer());
}

Result<Array> parseArchive(const ArrayPath &path, std::string_view bytes) {
  return (path.format == ArrayPath::Format::Npz ? readNpz : readSafetensors)(bytes, path.name);
}

} // namespace vmesh
