//===- Files.h - The arguments and results of a run, as files -------------===//
//
// A process that is alone reads and writes whole arrays. One of many reads only its own part of a
// .npy file, and the first writes all the parts, one at a time. A network file system caches whole
// pages, so two machines that wrote to one file could undo each other's work.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "OutputFiles.h"
#include "Processes.h"
#include "vmesh/Runtime/ShardedArray.h"

#include "llvm/ADT/ArrayRef.h"

namespace vmesh {

class Inputs {
public:
  explicit Inputs(const Processes &processes) : processes(processes) {}

  static Result<ArrayType> readType(const std::string &path);

  /// Adds the next argument, and gives the type of the elements in its file.
  Result<ElementType> open(const std::string &path, const ArrayType &expected);
  /// Only for a process that is alone.
  llvm::ArrayRef<Array> getArrays() const { return arrays; }
  Status load(size_t index, rt::ShardedArray &argument) const;

private:
  bool isReadInParts(size_t index) const;
  Error cannotRead(size_t index, const Error &why) const;

  const Processes &processes;
  std::vector<std::string> paths;
  std::vector<ElementType> storedTypes;
  /// Those that are read in parts have no memory here.
  std::vector<Array> arrays;
};

/// Results go to files if any were opened, and are otherwise printed.
class Outputs {
public:
  explicit Outputs(Processes &processes) : processes(processes) {}

  /// Adds the next result. Only the first process opens anything.
  Status open(const std::string &path, const ArrayType &type);
  /// Tells the other processes which files are written in parts.
  llvm::LogicalResult share();

  Status deliver(size_t index, const Array &result);
  /// Every process must call this.
  Status deliver(size_t index, const rt::ShardedArray &result);
  /// Once every process has delivered every result.
  Status commit() { return files.commit(); }

private:
  Processes &processes;
  OutputFiles files;
  std::vector<std::string> paths, headers;
  /// For each result, the file into which its parts go; or empty if it is written whole.
  std::vector<std::string> drafts;
};

} // namespace vmesh
