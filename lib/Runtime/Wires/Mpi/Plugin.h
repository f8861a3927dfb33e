//===- Plugin.h - What the MPI plug-in exports ----------------------------===//

#pragma once

#include "vmesh/Runtime/Wire.h"

/// C++ objects cross here, so the plug-in refuses a runtime of any `release` but its own, and then
/// returns false.
extern "C" [[gnu::visibility("default")]] bool
vmesh_mpi_open(const char *release, vmesh::Result<std::shared_ptr<vmesh::rt::Wire>> *wire);
