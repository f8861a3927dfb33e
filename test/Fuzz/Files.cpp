//===- Files.cpp - The readers of binary files, as a target ---------------===//

#include "Archives.h"
#include "Targets.h"
#include "vmesh/Runtime/Files/Npy.h"
#include "vmesh/Runtime/Types.h"

namespace vmesh::fuzz {

static void checkSurvivesWriting(const Array &array) {
  Result<std::string> file = rt::makeNpyHeader(array.getType());
  if (!file)
    return;
  auto bytesOf = [](const Array &source) {
    return std::string_view(reinterpret_cast<const char *>(source.data()),
                            source.getType().getByteSize());
  };
  Result<Array> again = rt::parseNpy(file->append(bytesOf(array)));
  if (!again || again->getType() != array.getType() || bytesOf(*again) != bytesOf(array))
    reportFault("an array that was read changes when it is written and read again");
}

bool tryFile(llvm::StringRef bytes) {
  if (Result<Array> array = rt::parseNpy(bytes))
    checkSurvivesWriting(*array);
  for (const char *path : {"a.npz", "a.npz:x", "a.safetensors", "a.safetensors:x"})
    if (Result<Array> array = parseArchive(ArrayPath(path), bytes))
      checkSurvivesWriting(*array);
  if (Result<rt::EntryType> type = rt::deserializeEntryType(bytes))
    if (!rt::deserializeEntryType(rt::serialize(*type)))
      reportFault("a type that was read cannot be written and read again");
  return true;
}

} // namespace vmesh::fuzz
