//===- LoadedProgram.cpp - What a rank keeps on its device for one program -===//

#include "LoadedProgram.h"

#include <algorithm>

namespace vmesh::rt::cuda {

RunMode GraphCache::select(const std::vector<void *> &buffers) {
  constexpr size_t kMaxEntries = 8;
  if (auto known = std::ranges::find(entries, buffers, &Entry::buffers); known != entries.end()) {
    entries.splice(entries.begin(), entries, known);
    return known->graph ? RunMode::Replay : RunMode::Record;
  }
  if (entries.size() == kMaxEntries)
    entries.pop_back();
  entries.push_front({buffers, nullptr});
  return RunMode::Direct;
}

Result<Module *> LoadedProgram::getModule(const void *image) {
  if (auto known = modules.find(image); known != modules.end())
    return &known->second;
  Result<Module> module = Module::load(device, image);
  VMESH_TRY(module);
  return &modules.emplace(image, std::move(*module)).first->second;
}

Result<const void *> LoadedProgram::getConstant(const void *host, int64_t bytes) {
  Memory &constant = constants[{host, bytes}];
  if (!constant) {
    Result<Memory> memory = device.allocate(bytes);
    VMESH_TRY(memory);
    VMESH_TRY(device.write(memory->get(), host, bytes));
    constant = *memory;
  }
  return constant.get();
}

int64_t LoadedProgram::numberCheck(const Check &check) {
  return checkNumbers.try_emplace(check, std::ssize(checkNumbers) + 1).first->second;
}

const LoadedProgram::Check *LoadedProgram::findCheck(int64_t number) const {
  for (const auto &[check, known] : checkNumbers)
    if (known == number)
      return &check;
  return nullptr;
}

} // namespace vmesh::rt::cuda
