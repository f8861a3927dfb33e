//===- OutputFiles.h - Files on disk, all of them or none -----------------===//

#pragma once

#include "vmesh/Base/Result.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace vmesh {

/// Each file is written beside its destination, and all are renamed once all are whole. What was
/// not committed is removed, on a signal too.
class OutputFiles {
public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  ~OutputFiles();

  /// Called before the work, so that a path that cannot be written wastes none.
  Status open(const std::string &path);
  /// Removes the empty drafts until they are written, so that a kill before then leaves nothing.
  void postpone();
  /// Empty for a pipe or a device.
  const std::string &getTemporary(size_t index) const { return files[index].temporary; }
  Status write(size_t index, llvm::ArrayRef<llvm::StringRef> pieces);
  Status commit();

private:
  struct File {
    std::string path;
    /// Empty for a pipe or a device, which is written directly.
    std::string temporary;
    bool isCreated = false;
  };
  static std::error_code createDraft(File &file);

  std::vector<File> files;
};

} // namespace vmesh
