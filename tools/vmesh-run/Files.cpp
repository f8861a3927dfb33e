//===- Files.cpp - The arguments and results of a run, as files -----------===//

#include "Files.h"

#include "Archives.h"
#include "Narrowing.h"
#include "vmesh/Runtime/Files/Npy.h"

#include "llvm/Support/Signals.h"

namespace vmesh {

Error Inputs::cannotRead(size_t index, const Error &why) const {
  return {"cannot read '" + paths[index] + "' for argument #" + std::to_string(index) + ": " +
          why.message};
}

static bool isNpy(const std::string &path) {
  return ArrayPath(path).format == ArrayPath::Format::Npy;
}

bool Inputs::isReadInParts(size_t index) const {
  return !processes.isAlone() && isNpy(paths[index]);
}

Result<ArrayType> Inputs::readType(const std::string &path) {
  if (isNpy(path))
    return rt::readNpyType(path);
  Result<Array> array = readFromArchive(ArrayPath(path));
  return array ? Result<ArrayType>(array->getType()) : array.getError();
}

Result<ElementType> Inputs::open(const std::string &path, const ArrayType &expected) {
  size_t index = paths.size();
  paths.push_back(path);
  Result<Array> array = Array();
  if (!isReadInParts(index))
    array = isNpy(path) ? rt::readNpy(path) : readFromArchive(ArrayPath(path));
  Result<ArrayType> type = isReadInParts(index) ? rt::readNpyType(path)
                           : array              ? Result<ArrayType>(array->getType())
                                                : array.getError();
  if (!type)
    return cannotRead(index,
                      {type.getError().message + " (the argument is " + expected.str() + ")"});
  if (type->shape != expected.shape || !servesFor(type->element, expected.element))
    return Error{"argument #" + std::to_string(index) + " is " + expected.str() + ", but '" + path +
                 "' holds " + type->str()};
  if (!isReadInParts(index))
    array = narrow(std::move(*array), expected.element);
  if (!array)
    return cannotRead(index, array.getError());
  arrays.push_back(std::move(*array));
  return storedTypes.emplace_back(type->element);
}

Status Inputs::load(size_t index, rt::ShardedArray &argument) const {
  if (!isReadInParts(index))
    return argument.distribute(arrays[index].data());
  const rt::ShardedArrayType &type = argument.getType();
  Result<Array> part =
      rt::readNpyPart(paths[index], storedTypes[index], type.geometry, processes.getRank());
  if (part)
    part = narrow(std::move(*part), type.element);
  if (!part)
    return cannotRead(index, part.getError());
  return argument.distributePart(processes.getRank(), *part);
}

Status Outputs::open(const std::string &path, const ArrayType &type) {
  ArrayPath named(path);
  // A .npy under another name is still written, as NumPy loads it whatever it is called.
  bool isSafetensors = named.format == ArrayPath::Format::Safetensors;
  Result<std::string> header =
      isSafetensors ? makeSafetensorsHeader(named.name, type) : rt::makeNpyHeader(type);
  if (Status writable = checkWritable(named); !writable)
    header = writable.getError();
  if (!header)
    return Error{"cannot write '" + path + "': " + header.getError().message};
  paths.push_back(path);
  headers.push_back(*header);
  return processes.isFirst() ? files.open(isSafetensors ? named.file : path) : Status();
}

llvm::LogicalResult Outputs::share() {
  // After Ctrl-C, mpirun kills a process that has not ended within a second.
  if (!processes.isAlone())
    files.postpone();
  for (size_t index = 0; index < paths.size() && !processes.isAlone(); ++index) {
    std::string file = processes.isFirst() && isNpy(paths[index]) ? files.getTemporary(index) : "";
    if (failed(processes.share(file)))
      return llvm::failure();
    // The first process may be the one that is killed.
    if (!file.empty() && !processes.isFirst())
      llvm::sys::RemoveFileOnSignal(file);
    drafts.push_back(file);
  }
  return llvm::success();
}

Status Outputs::deliver(size_t index, const Array &result) {
  llvm::StringRef elements(reinterpret_cast<const char *>(result.data()),
                           result.getType().getByteSize());
  if (!paths.empty())
    return files.write(index, {headers[index], elements});
  llvm::outs() << "result " << index << ": " << result.getType().str() << "\n"
               << result.str() << "\n";
  return {};
}

Status Outputs::deliver(size_t index, const rt::ShardedArray &result) {
  if (drafts.empty() || drafts[index].empty()) {
    Result<Array> whole = result.assemble(/*root=*/0);
    if (!whole)
      return whole.getError();
    return processes.isFirst() ? deliver(index, *whole) : Status();
  }
  auto write = [&](int64_t rank, const std::byte *shard) -> Status {
    // Rank 0 always has a part, which comes first.
    if (Status begun = rank == 0 ? files.write(index, {headers[index]}) : Status(); !begun)
      return begun;
    const rt::ShardedArrayType &type = result.getType();
    Status written = rt::writeNpyPart(drafts[index], type.element, type.geometry, rank, shard);
    if (!written)
      return Error{"cannot write '" + paths[index] + "': " + written.getError().message};
    return {};
  };
  return result.visitParts(write, /*root=*/0);
}

} // namespace vmesh
