//===- Npy.cpp - NumPy's .npy files ---------------------------------------===//
//
// A file is a magic string, a version, the length of a header, the header, and the elements. The
// header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (6, 10), }
//
//===----------------------------------------------------------------------===//

#include "vmesh/Runtime/Files/Npy.h"

#include "../Box.h"
#include "vmesh/Base/Limits.h"

#include <array>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace vmesh::rt {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';
/// NumPy's code for each ElementType.
constexpr std::array<std::string_view, 15> kTypeCodes = {
    "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "", "f4", "f8", "c8", "c16"};

namespace {

struct Header {
  ArrayType type;
  bool swapBytes = false;
  bool fortranOrder = false;
};

struct OpenFile {
  std::unique_ptr<std::FILE, int (*)(std::FILE *)> file{nullptr, std::fclose};
  Header header;
  /// Where the elements begin.
  int64_t start = 0;
};

class HeaderParser {
public:
  explicit HeaderParser(std::string_view text) : rest(text) {}

  Result<Header> parse() {
    Error malformed{"its header is malformed"};
    std::optional<std::string_view> descr;
    std::optional<bool> fortranOrder;
    std::optional<Shape> shape;
    if (!consume("{"))
      return malformed;
    while (!consume("}")) {
      std::optional<std::string_view> key = parseString();
      if (!key || !consume(":"))
        return malformed;
      if (*key == "descr" && consume("["))
        return Error{"it holds a structured array"};
      if (*key == "descr")
        descr = parseString();
      else if (*key == "shape")
        shape = parseShape();
      else if (*key == "fortran_order")
        fortranOrder = parseBool();
      else
        return malformed;
      consume(",");
    }
    if (!descr || descr->size() < 2 || !fortranOrder || !shape)
      return malformed;

    const auto *code = std::ranges::find(kTypeCodes, descr->substr(1));
    if ((*descr)[1] == 'O')
      return Error{"it holds pickled objects, which vmesh never loads; save an array of numbers"};
    if (code == kTypeCodes.end())
      return Error{"its elements are of type '" + std::string(*descr) +
                   "', and vmesh reads booleans, integers, floats and complex numbers"};
    char order = descr->front();
    return Header{{static_cast<ElementType>(code - kTypeCodes.begin()), *shape},
                  (order == '<' || order == '>') && order != kNativeOrder,
                  *fortranOrder};
  }

private:
  bool consume(std::string_view token) {
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(" \t\r\n")));
    if (!rest.starts_with(token))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }

  std::optional<std::string_view> parseString() {
    char quote = '\'';
    if (consume("\""))
      quote = '"';
    else if (!consume("'"))
      return std::nullopt;
    size_t end = rest.find(quote);
    if (end == std::string_view::npos)
      return std::nullopt;
    std::string_view text = rest.substr(0, end);
    rest.remove_prefix(end + 1);
    return text;
  }

  std::optional<bool> parseBool() {
    if (consume("True"))
      return true;
    return consume("False") ? std::optional(false) : std::nullopt;
  }

  std::optional<Shape> parseShape() {
    if (!consume("("))
      return std::nullopt;
    Shape shape;
    while (!consume(")")) {
      int64_t size = 0;
      auto [end, problem] = std::from_chars(rest.data(), rest.data() + rest.size(), size);
      if (problem != std::errc() || size < 0)
        return std::nullopt;
      rest.remove_prefix(end - rest.data());
      shape.push_back(size);
      consume("L"); // Python 2 wrote long integers so.
      consume(",");
    }
    return shape;
  }

  std::string_view rest;
};

} // namespace

static Result<Header> readHeader(std::FILE *file) {
  constexpr size_t kMaxHeaderBytes = 1 << 20;
  Error truncated{"it is truncated: its header is cut short"};
  std::array<char, 8> lead{};
  size_t got = std::fread(lead.data(), 1, lead.size(), file);
  if (std::ferror(file))
    return Error{std::strerror(errno)};
  if (got == 0 || !kMagic.starts_with(std::string_view(lead.data(), std::min(got, kMagic.size()))))
    return Error{"it is not a .npy file; write it with numpy.save"};
  if (got < lead.size())
    return truncated;
  int version = static_cast<unsigned char>(lead[kMagic.size()]);
  if (version < 1 || version > 3)
    return Error{"it has format version " + std::to_string(version) + ", and 1 to 3 are known"};

  std::array<unsigned char, 4> digits{};
  size_t lengthBytes = version == 1 ? 2 : 4, length = 0;
  if (std::fread(digits.data(), 1, lengthBytes, file) != lengthBytes)
    return truncated;
  for (size_t i = lengthBytes; i-- > 0;)
    length = length << 8 | digits[i];
  if (length > kMaxHeaderBytes)
    return Error{"its header is malformed"};
  std::string text(length, '\0');
  if (std::fread(text.data(), 1, length, file) != length)
    return truncated;
  return HeaderParser(text).parse();
}

static Result<Array> fromFortranOrder(const Array &stored) {
  Result<Array> array = Array::allocate(stored.getType());
  if (!array)
    return array;
  const Shape &shape = stored.getType().shape;
  Shape strides = computeStrides(shape);
  int64_t width = getByteWidth(stored.getType().element);
  for (int64_t source = 0, count = countElements(shape); source < count; ++source) {
    int64_t target = 0, rest = source;
    for (size_t dim = 0; dim < shape.size(); rest /= shape[dim++])
      target += rest % shape[dim] * strides[dim];
    std::memcpy(array->data() + target * width, stored.data() + source * width, width);
  }
  return array;
}

static Error describeTruncation(const ArrayType &type, int64_t present) {
  return {"it is truncated: a " + type.str() + " array takes " +
          std::to_string(type.getByteSize()) + " bytes, and it holds " + std::to_string(present)};
}

bool isWithinLimits(const Shape &shape) {
  double count = 1;
  for (int64_t size : shape)
    count *= size < 0 ? INFINITY : static_cast<double>(std::max<int64_t>(size, 1));
  return count <= static_cast<double>(kMaxElements);
}

Array decodeElements(Array stored, bool swapBytes) {
  const ArrayType &type = stored.getType();
  std::byte *data = stored.data();
  int64_t width = getByteWidth(getPartType(type.element));
  for (int64_t offset = 0, bytes = swapBytes ? type.getByteSize() : 0; offset < bytes;
       offset += width)
    std::reverse(data + offset, data + offset + width);
  if (type.element == ElementType::Bool)
    for (std::byte &value : stored.elements<std::byte>())
      value = std::byte{value != std::byte{0}};
  return stored;
}

/// Turns elements as the file stores them into a native, row-major array.
static Result<Array> decode(Array stored, const Header &header) {
  Array native = decodeElements(std::move(stored), header.swapBytes);
  return header.fortranOrder ? fromFortranOrder(native) : std::move(native);
}

/// Takes the file, which may be null, and leaves it at its first element. A pipe has no size.
static Result<OpenFile> startReading(std::FILE *file, std::optional<int64_t> size) {
  OpenFile npy{{file, std::fclose}};
  if (!npy.file)
    return Error{std::strerror(errno)};
  Result<Header> header = readHeader(npy.file.get());
  if (!header)
    return header.getError();
  if (!isWithinLimits(header->type.shape))
    return Error{"its shape has too many elements"};
  npy.header = *header;
  npy.start = std::ftell(npy.file.get());
  // A damaged header must not make us allocate.
  if (size && *size - npy.start < header->type.getByteSize())
    return describeTruncation(header->type, *size - npy.start);
  return npy;
}

static Result<OpenFile> openNpy(const std::string &path) {
  struct stat status{};
  bool hasSize = stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  return startReading(std::fopen(path.c_str(), "rb"),
                      hasSize ? std::optional<int64_t>(status.st_size) : std::nullopt);
}

static Result<Array> readWhole(Result<OpenFile> npy) {
  if (!npy)
    return npy.getError();
  const ArrayType &type = npy->header.type;
  Result<Array> stored = Array::allocate(type);
  if (!stored)
    return stored;
  auto got =
      static_cast<int64_t>(std::fread(stored->data(), 1, type.getByteSize(), npy->file.get()));
  if (got != type.getByteSize())
    return describeTruncation(type, got);
  return decode(std::move(*stored), npy->header);
}

Result<Array> readNpy(const std::string &path) { return readWhole(openNpy(path)); }

Result<Array> parseNpy(std::string_view bytes) {
  return readWhole(startReading(fmemopen(const_cast<char *>(bytes.data()), bytes.size(), "rb"),
                                std::ssize(bytes)));
}

/// Opening a pipe might wait for ever, so the file's kind is checked first.
static Result<OpenFile> openForParts(const std::string &path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode))
    return Error{
        "it is not a regular file, so a process cannot read just its own part, or just its shape"};
  return openNpy(path);
}

Result<ArrayType> readNpyType(const std::string &path) {
  Result<OpenFile> npy = openForParts(path);
  return npy ? Result<ArrayType>(npy->header.type) : npy.getError();
}

Result<Array> readNpyPart(const std::string &path, ElementType element,
                          const ShardGeometry &geometry, int64_t rank) {
  Result<OpenFile> npy = openForParts(path);
  if (!npy)
    return npy.getError();
  const Header &header = npy->header;
  if (header.type != ArrayType{element, geometry.getGlobalShape()})
    return Error{"it now holds " + header.type.str()};
  ShardBox box(geometry, rank);
  Result<Array> stored = Array::allocate({element, box.sizes});
  if (!stored)
    return stored;

  // In Fortran order the file is a row-major array with its dims reversed.
  Shape whole = header.type.shape, sizes = box.sizes, origin = box.inGlobal.origin;
  if (header.fortranOrder)
    for (Shape *dims : {&whole, &sizes, &origin})
      std::ranges::reverse(*dims);
  int64_t width = getByteWidth(element);
  std::FILE *file = npy->file.get();
  bool isWhole = true;
  // The stream's buffer spares a short run a read of its own.
  forEachRun(sizes, {whole, origin}, BoxPosition::along(sizes, -1, 0),
             [&](int64_t from, int64_t to, int64_t count) {
               isWhole = isWhole && fseeko(file, npy->start + from * width, SEEK_SET) == 0 &&
                         std::fread(stored->data() + to * width, count * width, 1, file) == 1;
             });
  if (!isWhole)
    return Error{std::feof(file) ? "it was cut short while it was read" : std::strerror(errno)};
  return decode(std::move(*stored), header);
}

/// Returns 0, or the cause of the failure.
static int writeAt(int descriptor, const void *data, int64_t bytes, int64_t offset) {
  for (int64_t done = 0; done < bytes;) {
    ssize_t written =
        pwrite(descriptor, static_cast<const char *>(data) + done, bytes - done, offset + done);
    if (written < 0 && errno != EINTR)
      return errno;
    done += std::max<ssize_t>(written, 0);
  }
  return 0;
}

namespace {

/// Takes runs of bytes in ascending order. Short ones that lie close together are patched into what
/// the file holds around them, which spares each a system call.
class RunWriter {
public:
  explicit RunWriter(int descriptor) : descriptor(descriptor) {}

  void write(const std::byte *data, int64_t bytes, int64_t offset) {
    constexpr int64_t kNear = 4096, kWindow = 1 << 18;
    if (!runs.empty() &&
        (offset + bytes - runs.back().offset > kNear || offset - runs.front().offset > kWindow))
      flush();
    runs.push_back({data, bytes, offset});
  }

  /// Returns 0, or the cause of the first failure.
  int flush() {
    if (!problem && !runs.empty())
      problem = runs.size() == 1 ? writeAt(descriptor, runs[0].data, runs[0].bytes, runs[0].offset)
                                 : patch();
    runs.clear();
    return problem;
  }

private:
  int patch() {
    int64_t start = runs.front().offset, bytes = runs.back().offset + runs.back().bytes - start;
    window.assign(bytes, std::byte{0});
    // The file may end sooner.
    for (int64_t done = 0, got = -1; done < bytes && got != 0; done += std::max<int64_t>(got, 0))
      if (got = pread(descriptor, window.data() + done, bytes - done, start + done);
          got < 0 && errno != EINTR)
        return errno;
    for (const Run &run : runs)
      std::memcpy(window.data() + (run.offset - start), run.data, run.bytes);
    return writeAt(descriptor, window.data(), bytes, start);
  }

  struct Run {
    const std::byte *data;
    int64_t bytes, offset;
  };
  int descriptor, problem = 0;
  std::vector<Run> runs;
  std::vector<std::byte> window;
};

} // namespace

Status writeNpyPart(const std::string &path, ElementType element, const ShardGeometry &geometry,
                    int64_t rank, const std::byte *shard) {
  Result<std::string> header = makeNpyHeader({element, geometry.getGlobalShape()});
  if (!header)
    return header.getError();
  int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0)
    return Error{std::strerror(errno)};
  ShardBox box(geometry, rank);
  int64_t width = getByteWidth(element);
  RunWriter writer(descriptor);
  forEachRun(box.sizes, box.inShard, box.inGlobal, [&](int64_t from, int64_t to, int64_t count) {
    writer.write(shard + from * width, count * width, std::ssize(*header) + to * width);
  });
  int problem = writer.flush();
  if (close(descriptor) != 0 && !problem)
    problem = errno;
  return problem ? Error{std::strerror(problem)} : Status();
}

Result<std::string> makeNpyHeader(const ArrayType &type) {
  std::string_view code = kTypeCodes[static_cast<size_t>(type.element)];
  if (code.empty())
    return Error{".npy files cannot hold " + std::string(getName(type.element)) +
                 "; write a .safetensors file, or convert with vmesh.cast"};
  std::string dict = "{'descr': '";
  dict += getByteWidth(type.element) == 1 ? '|' : kNativeOrder;
  dict += std::string(code) + "', 'fortran_order': False, 'shape': (";
  for (int64_t size : type.shape)
    dict += std::to_string(size) + ", ";
  dict += "), }";

  // The elements start at a multiple of 64 bytes.
  constexpr size_t kLeadBytes = 10, kAlignment = 64;
  dict.append(kAlignment - 1 - (kLeadBytes + dict.size()) % kAlignment, ' ').push_back('\n');
  std::string lead(kMagic);
  lead += {1, 0, static_cast<char>(dict.size() & 0xff), static_cast<char>(dict.size() >> 8)};
  return lead + dict;
}

} // namespace vmesh::rt
