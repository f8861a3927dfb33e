//===- Files.cpp - The arguments and results of a run, as .npy files ------===//

#include "Files.h"

#include "vmesh/Runtime/Npy.h"

#include "llvm/Support/Signals.h"

namespace vmesh {

Error Inputs::cannotRead(size_t index, const Error &why) const {
  return {"cannot read '" + paths[index] + "' for argument #" + std::to_string(index) + ": " +
          why.message};
}

Status Inputs::open(const std::string &path, const ArrayType &expected) {
  size_t index = paths.size();
  paths.push_back(path);
  auto readWhole = [&]() -> Result<ArrayType> {
    Result<Array> array = rt::readNpy(path);
    if (!array)
      return array.getError();
    return arrays.emplace_back(std::move(*array)).getType();
  };
  Result<ArrayType> type = processes.isAlone() ? readWhole() : rt::readNpyType(path);
  if (!type)
    return cannotRead(index, type.getError());
  if (*type != expected)
    return Error{"argument #" + std::to_string(index) + " is " + expected.str() + ", but '" + path +
                 "' holds " + type->str()};
  return {};
}

Status Inputs::load(size_t index, rt::ShardedArray &argument) const {
  if (processes.isAlone())
    return argument.distribute(arrays[index].data());
  const rt::ShardedArrayType &type = argument.getType();
  Result<Array> part =
      rt::readNpyPart(paths[index], type.element, type.geometry, processes.getRank());
  if (!part)
    return cannotRead(index, part.getError());
  return argument.distributePart(processes.getRank(), *part);
}

Status Outputs::open(const std::string &path, const ArrayType &type) {
  if (Result<std::string> header = rt::makeNpyHeader(type); !header)
    return Error{"cannot write '" + path + "': " + header.getError().message};
  paths.push_back(path);
  return processes.isFirst() ? files.open(path) : Status();
}

llvm::LogicalResult Outputs::share() {
  for (size_t index = 0; index < paths.size() && !processes.isAlone(); ++index) {
    std::string file = processes.isFirst() ? files.getTemporary(index) : "";
    if (failed(processes.share(file)))
      return llvm::failure();
    // The first process may be the one that is killed.
    if (!file.empty() && !processes.isFirst())
      llvm::sys::RemoveFileOnSignal(file);
    sharedFiles.push_back(file);
  }
  return llvm::success();
}

Status Outputs::deliver(size_t index, const Array &result) {
  llvm::StringRef elements(reinterpret_cast<const char *>(result.data()),
                           result.getType().getByteSize());
  if (!paths.empty())
    return files.write(index, {*rt::makeNpyHeader(result.getType()), elements});
  llvm::outs() << "result " << index << ": " << result.getType().str() << "\n"
               << result.str() << "\n";
  return {};
}

Status Outputs::deliver(size_t index, const rt::ShardedArray &result) {
  if (sharedFiles.empty() || sharedFiles[index].empty()) {
    Result<Array> whole = result.assemble(/*root=*/0);
    if (!whole)
      return whole.getError();
    return processes.isFirst() ? deliver(index, *whole) : Status();
  }
  return result.visitOwnParts([&](int64_t rank, const std::byte *shard) -> Status {
    const rt::ShardedArrayType &type = result.getType();
    Status written = rt::writeNpyPart(sharedFiles[index], type.element, type.geometry, rank, shard);
    if (!written)
      return Error{"rank " + std::to_string(rank) + " cannot write '" + paths[index] +
                   "': " + written.getError().message};
    return {};
  });
}

} // namespace vmesh
