//===- OutputFiles.h - Results on disk, all of them or none ---------------===//

#pragma once

#include "vmesh/Base/Array.h"

#include "llvm/ADT/ArrayRef.h"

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
  Status commit(llvm::ArrayRef<Array> results);

private:
  struct File {
    std::string path, header;
    /// Empty for a pipe or a device, which is written directly.
    std::string temporary;
  };
  std::vector<File> files;
};

} // namespace vmesh
