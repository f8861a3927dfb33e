//===- Libraries.cpp - The programs of compiled libraries -----------------===//

#include "Objects.h"
#include "vmesh/Runtime/Library.h"

#include <sstream>

using namespace vmesh;
using namespace vmesh::rt;

static Status checkCpu(const char *features) {
  std::istringstream names(features);
  std::string lacking;
  for (std::string name; names >> name;)
    if (!hasCpuFeature(name))
      lacking += (lacking.empty() ? "" : ", ") + name;
  if (lacking.empty())
    return {};
  return Error{"the library is compiled for a CPU with " + lacking +
               ", which this one lacks; compile it here, or with a plainer --cpu such as x86-64"};
}

vmesh_error *vmesh_rt_load(int64_t abiVersion, vmesh_program **program, EntryFn entry,
                           int64_t device, const char *cpuFeatures, const char *type,
                           int64_t typeBytes) {
  if (abiVersion > kAbiVersion)
    return wrap(Error{"the library needs version " + std::to_string(abiVersion) +
                      " of the runtime's ABI, and this runtime has version " +
                      std::to_string(kAbiVersion) +
                      "; update libvmesh_runtime, or compile the library with this release"});
  if (!program)
    return wrap(isNull("the place for the program"));
  if (Status runs = checkCpu(cpuFeatures); !runs)
    return wrap(runs);
  Result<EntryType> read = deserializeEntryType({type, static_cast<size_t>(typeBytes)});
  if (!read)
    return wrap(read.getError());
  *program = wrap(Program{entry, std::move(*read), static_cast<DeviceKind>(device)}, nullptr);
  return nullptr;
}
