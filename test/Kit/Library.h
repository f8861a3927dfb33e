//===- Library.h - A compiled library, called through the C API -----------===//

#pragma once

#include "Case.h"
#include "vmesh-c/runtime.h"

#include <memory>

namespace vmesh::kit {

class Library {
public:
  Library() = default;
  Library(const Library &) = delete;
  ~Library();

  Status load(const std::filesystem::path &path);
  bool isForCuda() const { return vmesh_program_device(program) == VMESH_DEVICE_CUDA; }
  int64_t countRanks() const;
  /// Ranks use NCCL if each can have a GPU, and otherwise share them.
  Status start(int gpus);

  Result<std::vector<Bytes>> makeUpArguments(const std::vector<int64_t> &indexBounds) const;
  Status setArguments(const std::vector<Bytes> &values);
  Status call(uint64_t seed);
  /// Also spoils the results' memory, so that the next call must write it again.
  Result<std::vector<Bytes>> takeResults();

private:
  void *handle = nullptr;
  vmesh_program *program = nullptr;
  vmesh_world *world = nullptr;
  std::vector<vmesh_array *> arguments, results;
};

} // namespace vmesh::kit
