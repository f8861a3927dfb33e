//===- Archives.h - Files of named arrays: .npz and safetensors -----------===//

#pragma once

#include "vmesh/Base/Array.h"

namespace vmesh {

/// An array as the command line names it: `x.npy`, `data.npz:x` or `model.safetensors:fc.weight`.
struct ArrayPath {
  explicit ArrayPath(const std::string &text);

  enum class Format : uint8_t { Npy, Npz, Safetensors } format = Format::Npy;
  std::string file;
  /// Empty for the only array of the file.
  std::string name;
};

Result<Array> readFromArchive(const ArrayPath &path);
/// The same for the file's contents.
Result<Array> parseArchive(const ArrayPath &path, std::string_view bytes);

/// Fails for a format that is only read, and for a file whose other arrays a result would replace.
Status checkWritable(const ArrayPath &path);
/// The bytes that precede the elements, in a file of one tensor.
Result<std::string> makeSafetensorsHeader(const std::string &name, const ArrayType &type);

} // namespace vmesh
