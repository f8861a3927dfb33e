//===- Mpi.h - The processes that mpirun started --------------------------===//

#pragma once

#include "vmesh/Runtime/Wire.h"

namespace vmesh::rt {

/// A wire over a copy of MPI_COMM_WORLD. Every process must call this. It loads vmesh's MPI
/// plug-in, so nothing else depends on libmpi. If it has to start MPI, it also ends it when the
/// process exits.
Result<std::shared_ptr<Wire>> openMpiWire();

} // namespace vmesh::rt
