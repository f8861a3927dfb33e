//===- Routines.h - The stand-in for cuDNN, cuFFT and cuSOLVER ------------===//

#pragma once

#include "vmesh/Runtime/CudaPlatform.h"

namespace vmesh::emu {

/// It imitates no library: it does on the host what Base/Routines.h says, when the stream gets to
/// it.
Result<rt::RoutinePlan> planRoutine(const RoutineCall &call, void *stream);

} // namespace vmesh::emu
