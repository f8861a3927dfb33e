//===- OutputFiles.cpp - Files on disk, all of them or none ---------------===//

#include "OutputFiles.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/raw_ostream.h"

#include <filesystem>

namespace vmesh {

namespace fs = llvm::sys::fs;

static Error cannotWrite(const std::string &path, const std::string &why) {
  return {"cannot write '" + path + "': " + why};
}

/// Whatever file is behind one, whoever opened it goes on using that file.
static bool namesDescriptor(llvm::StringRef path) {
  return path == "/dev/stdout" || path == "/dev/stderr" || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/self/fd/");
}

/// Renaming onto a link would replace the link, and not the file that it names, or will name.
static std::error_code resolve(std::filesystem::path path, llvm::SmallVectorImpl<char> &target) {
  constexpr int kMostLinks = 40;
  std::error_code notLink;
  for (int links = 0; links < kMostLinks; ++links) {
    std::filesystem::path next = std::filesystem::read_symlink(path, notLink);
    if (notLink) {
      std::error_code problem =
          fs::real_path(path.has_parent_path() ? path.parent_path().string() : ".", target);
      llvm::sys::path::append(target, path.filename().string());
      return problem;
    }
    path = path.parent_path() / next;
  }
  return std::make_error_code(std::errc::too_many_symbolic_link_levels);
}

OutputFiles::~OutputFiles() {
  for (File &file : files)
    if (!file.temporary.empty())
      std::ignore = fs::remove(file.temporary);
}

Status OutputFiles::open(const std::string &path) {
  if (fs::is_directory(path))
    return cannotWrite(path, "it is a directory");
  if (namesDescriptor(path) || (fs::exists(path) && !fs::is_regular_file(path))) {
    files.push_back({path, ""});
    return {};
  }

  llvm::SmallString<256> target;
  if (std::error_code problem = resolve(path, target))
    return cannotWrite(path, problem.message());
  if (llvm::any_of(files, [&](const File &file) { return file.path == target; }))
    return cannotWrite(path, "it is given for two results");
  // LLVM's TempFile would take each % in the folder's name for a digit to make up.
  std::string temporary = (llvm::sys::path::parent_path(target) + "/.vmesh-" +
                           llvm::Twine(llvm::sys::Process::GetRandomNumber()))
                              .str();
  File file{std::string(target), temporary};
  if (std::error_code problem = createDraft(file))
    return cannotWrite(path, problem.message());
  llvm::sys::RemoveFileOnSignal(temporary);
  files.push_back(std::move(file));
  return {};
}

std::error_code OutputFiles::createDraft(File &file) {
  llvm::ErrorOr<fs::perms> permissions = fs::getPermissions(file.path);
  int descriptor = -1;
  if (std::error_code problem =
          fs::openFileForWrite(file.temporary, descriptor, fs::CD_CreateNew, fs::OF_None,
                               permissions ? *permissions | fs::owner_read | fs::owner_write
                                           : fs::all_read | fs::all_write))
    return problem;
  file.isCreated = true;
  std::ignore = llvm::sys::Process::SafelyCloseFileDescriptor(descriptor);
  return {};
}

void OutputFiles::postpone() {
  for (File &file : files)
    if (file.isCreated && !fs::remove(file.temporary))
      file.isCreated = false;
}

Status OutputFiles::write(size_t index, llvm::ArrayRef<llvm::StringRef> pieces) {
  File &file = files[index];
  if (!file.temporary.empty() && !file.isCreated)
    if (std::error_code problem = createDraft(file))
      return cannotWrite(file.path, problem.message());
  std::error_code problem;
  llvm::raw_fd_ostream out(file.temporary.empty() ? file.path : file.temporary, problem,
                           file.temporary.empty() ? fs::OF_Append : fs::OF_None);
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
    if (llvm::ErrorOr<fs::perms> old = fs::getPermissions(file.path))
      std::ignore = fs::setPermissions(file.temporary, *old & fs::all_all);
    if (std::error_code problem = fs::rename(file.temporary, file.path))
      return cannotWrite(file.path, problem.message());
    llvm::sys::DontRemoveFileOnSignal(std::exchange(file.temporary, ""));
  }
  return {};
}

} // namespace vmesh
