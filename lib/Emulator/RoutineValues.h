//===- RoutineValues.h - What each routine computes, by plain loops -------===//

#pragma once

#include "vmesh/Base/Routines.h"

namespace vmesh::emu {

using Numbers = std::vector<double>;

/// `tensors` has the operands' elements, and zeros for the results'. What a library may leave as
/// anything becomes NaN.
void computeRoutine(const RoutineCall &call, std::vector<Numbers> &tensors);

} // namespace vmesh::emu
