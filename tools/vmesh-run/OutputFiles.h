//===- OutputFiles.h - Results on disk, all of them or none ---------------===//

#pragma once

#include "vmesh/Base/Array.h"

namespace vmesh {

/// Each result is written beside its destination, and all are renamed once all are whole. What was
/// not committed is removed, on a signal too.
class OutputFiles {
public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  ~OutputFiles();

  /// Called before the run, so that a path that cannot be written wastes no work.
  Status open(const std::string &path, const ArrayType &type);
  /// Empty for a pipe or a device.
  const std::string &getTemporary(size_t index) const { return files[index].temporary; }
  Status write(size_t index, const Array &result);
  Status commit();

private:
  struct File {
    std::string path, header;
    /// Empty for a pipe or a device, which is written directly.
    std::string temporary;
  };
  std::vector<File> files;
};

} // namespace vmesh
