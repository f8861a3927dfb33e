//===- Objects.cpp - Object code as the bytes that the C API hands out ----===//
//
// An object is a list of fields, each after its length: the identity of the compiler, the device,
// the entry's type, its symbol, the count of object files, each file, and the name of each custom
// call. Only the build that wrote an object reads it, so the layout may change freely.
//
//===----------------------------------------------------------------------===//

#include "Objects.h"

#include "vmesh-c/compiler.h"
#include "vmesh/ExecutionEngine/Executable.h"
#include "vmesh/Runtime/Handles.h"
#include "vmesh/Runtime/Types.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/TargetParser/Host.h"

#include <link.h>

using namespace vmesh;

/// The linker gives this name to the start of the library that refers to it.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

/// The library's notes, among them the linker's hash of its contents. They are read from memory,
/// since the file may have been rebuilt after it was loaded.
static std::string readBuildNotes() {
  const auto *start = reinterpret_cast<const char *>(&__ehdr_start);
  const auto *headers = reinterpret_cast<const ElfW(Phdr) *>(start + __ehdr_start.e_phoff);
  std::string notes;
  for (const ElfW(Phdr) &segment : ArrayRef(headers, __ehdr_start.e_phnum))
    if (segment.p_type == PT_NOTE)
      notes.append(start + segment.p_vaddr, segment.p_memsz);
  return notes;
}

static std::string describeHostCpu() {
  SmallVector<std::string> features;
  for (const auto &[name, isPresent] : llvm::sys::getHostCPUFeatures())
    if (isPresent)
      features.push_back(name.str());
  llvm::sort(features);
  return llvm::sys::getHostCPUName().str() + "+" + llvm::join(features, "+");
}

const char *vmesh_compiler_identity() {
  static const std::string identity =
      llvm::toHex(readBuildNotes()) + " " LLVM_VERSION_STRING " " + describeHostCpu();
  return identity.c_str();
}

Result<CompileTarget> capi::parseTarget(StringRef name) {
  if (name == "cpu")
    return CompileTarget::Cpu;
  if (name == "cuda")
    return CompileTarget::Cuda;
  if (name == "cuda-emulated")
    return CompileTarget::CudaEmulated;
  return Error{"the target must be cpu, cuda or cuda-emulated, but is '" + name.str() + "'"};
}

std::string capi::serialize(const ObjectCode &object) {
  std::string bytes;
  auto write = [&](StringRef field) { bytes += std::to_string(field.size()) + ":" + field.str(); };
  write(vmesh_compiler_identity());
  write(object.device == rt::DeviceKind::Cuda ? "cuda" : "cpu");
  write(rt::serialize(object.type));
  write(object.entrySymbol);
  write(std::to_string(object.files.size()));
  llvm::for_each(object.files, write);
  llvm::for_each(object.customCalls, write);
  return bytes;
}

static Result<ObjectCode> deserialize(StringRef bytes) {
  enum Field : uint8_t { kIdentity, kDevice, kType, kSymbol, kFileCount, kFirstFile };
  const Error damaged{"these bytes are not a whole object"};
  SmallVector<StringRef> fields;
  while (!bytes.empty()) {
    size_t size = 0;
    if (bytes.consumeInteger(10, size) || !bytes.consume_front(":") || size > bytes.size())
      return damaged;
    fields.push_back(bytes.take_front(size));
    bytes = bytes.drop_front(size);
  }
  size_t fileCount = 0;
  if (fields.size() < kFirstFile || fields[kFileCount].getAsInteger(10, fileCount) ||
      fileCount > fields.size() - kFirstFile)
    return damaged;
  if (fields[kIdentity] != vmesh_compiler_identity())
    return Error{"the object is from another build of vmesh, or for another CPU; compile it again"};
  Result<rt::EntryType> type = rt::deserializeEntryType(fields[kType]);
  if (!type)
    return type.getError();
  StringRef *files = fields.begin() + kFirstFile;
  return ObjectCode{
      .files = {files, files + fileCount},
      .entrySymbol = fields[kSymbol].str(),
      .customCalls = {files + fileCount, fields.end()},
      .device = fields[kDevice] == "cuda" ? rt::DeviceKind::Cuda : rt::DeviceKind::Cpu,
      .type = std::move(*type),
  };
}

vmesh_error *vmesh_program_load(const char *object, int64_t size, vmesh_find_body find,
                                void *context, vmesh_program **program) {
  if (!object || size < 0 || !program)
    return rt::wrap(Error{"loading needs an object, and a place for the program"});
  Result<ObjectCode> code = deserialize({object, static_cast<size_t>(size)});
  if (!code)
    return rt::wrap(code.getError());
  Result<std::unique_ptr<Executable>> loaded = Executable::load(
      *code, [&](StringRef name) { return find ? find(context, name.str().c_str()) : nullptr; });
  if (!loaded)
    return rt::wrap(loaded.getError());
  std::shared_ptr<Executable> executable = std::move(*loaded);
  *program = rt::wrap(executable->getProgram(), executable);
  return nullptr;
}
