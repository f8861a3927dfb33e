//===- Library.h - What a compiled library tells the runtime --------------===//

#pragma once

#include "vmesh-c/runtime.h"
#include "vmesh/Runtime/Abi.h"

#include <string_view>
#include <vector>

namespace vmesh::rt {

/// Raise this with any addition to Abi.h, CudaAbi.h or this file that compiled code can use. What
/// is there already must not change, since the runtime takes libraries of every earlier version.
constexpr int64_t kAbiVersion = 2;

/// LLVM's names for the optional instructions that compiled code may hold. Empty except on x86-64.
std::vector<std::string_view> listCpuFeatures();
/// Whether both this CPU and the system support one of them.
bool hasCpuFeature(std::string_view name);

} // namespace vmesh::rt

/// Each library's `NAME_load` calls this. Later versions keep the first two parameters, so that an
/// older runtime can refuse them. `cpuFeatures` has a space after each name, and `type` is stored
/// as Types.h says.
extern "C" vmesh_error *vmesh_rt_load(int64_t abiVersion, vmesh_program **program,
                                      vmesh::rt::EntryFn entry, int64_t device,
                                      const char *cpuFeatures, const char *type, int64_t typeBytes);
