//===- Linker.h - From object code to a shared library --------------------===//

#pragma once

#include "vmesh/Base/Result.h"

#include <vector>

namespace vmesh {

struct LinkJob {
  /// The C compiler. If empty, $CC or a usual one.
  std::string compiler;
  std::string object, source;
  /// The only symbol that the library exports.
  std::string symbol;
  std::string soname;
  /// The paths of shared libraries, archives and object files.
  std::vector<std::string> libraries;
};

/// The bytes of the library. It needs libvmesh_runtime, and leaves no symbol unresolved.
Result<std::string> linkLibrary(const LinkJob &job);

} // namespace vmesh
