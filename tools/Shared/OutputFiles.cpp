//===- OutputFiles.cpp - Files on disk, all of them or none ---------------===//

#include "OutputFiles.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/raw_ostream.h"

#include <csignal>

namespace vmesh {

namespace fs = llvm::sys::fs;

static Error cannotWrite(const std::string &path, const std::string &why) {
  return {"cannot write '" + path + "': " + why};
}

OutputFiles::~OutputFiles() {
  for (File &file : files)
    if (!file.temporary.empty())
      std::ignore = fs::remove(file.temporary);
}

Status OutputFiles::open(const std::string &path) {
  if (fs::is_directory(path))
    return cannotWrite(path, "it is a directory");
  if (fs::exists(path) && !fs::is_regular_file(path)) {
    files.push_back({path, ""});
    return {};
  }

  // Renaming onto a link would replace the link, and not the file that it names.
  llvm::SmallString<256> target;
  if (fs::real_path(path, target)) {
    llvm::StringRef folder = llvm::sys::path::parent_path(path);
    if (std::error_code problem = fs::real_path(folder.empty() ? "." : folder, target))
      return cannotWrite(path, problem.message());
    llvm::sys::path::append(target, llvm::sys::path::filename(path));
  }
  if (llvm::any_of(files, [&](const File &file) { return file.path == target; }))
    return cannotWrite(path, "it is given for two results");
  // LLVM's TempFile would take each % in the folder's name for a digit to make up.
  std::string temporary = (llvm::sys::path::parent_path(target) + "/.vmesh-" +
                           llvm::Twine(llvm::sys::Process::GetRandomNumber()))
                              .str();
  llvm::ErrorOr<fs::perms> permissions = fs::getPermissions(target);
  int descriptor = -1;
  if (std::error_code problem = fs::openFileForWrite(
          temporary, descriptor, fs::CD_CreateNew, fs::OF_None,
          permissions ? *permissions | fs::owner_write : fs::all_read | fs::all_write))
    return cannotWrite(path, problem.message());
  std::ignore = llvm::sys::Process::SafelyCloseFileDescriptor(descriptor);
  llvm::sys::RemoveFileOnSignal(temporary);
  // LLVM has just made this a crash. Ignored, a limit on a file's size is like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  files.push_back({std::string(target), temporary});
  return {};
}

Status OutputFiles::write(size_t index, llvm::ArrayRef<llvm::StringRef> pieces) {
  const File &file = files[index];
  std::error_code problem;
  llvm::raw_fd_ostream out(file.temporary.empty() ? file.path : file.temporary, problem);
  if (!problem) {
    for (llvm::StringRef piece : pieces)
      out << piece;
    out.close();
    problem = out.error();
    out.clear_error();
  }
  return problem ? cannotWrite(file.path, problem.message()) : Status();
}

Status OutputFiles::commit() {
  for (File &file : files) {
    if (file.temporary.empty())
      continue;
    if (std::error_code problem = fs::rename(file.temporary, file.path))
      return cannotWrite(file.path, problem.message());
    llvm::sys::DontRemoveFileOnSignal(std::exchange(file.temporary, ""));
  }
  return {};
}

} // namespace vmesh
